<?php
// A page that hands its work to poold. It needs no library: one line of JSON each way.

declare(strict_types=1);

function poold(string $method, array $params): array
{
    $socket = @stream_socket_client('unix://' . (getenv('POOLD_SOCKET') ?: '/run/poold/poold.sock'));
    if ($socket === false) {
        throw new RuntimeException('poold is not running');
    }
    $request = ['jsonrpc' => '2.0', 'id' => 1, 'method' => $method, 'params' => $params];
    fwrite($socket, json_encode($request, JSON_THROW_ON_ERROR) . "\n");
    $reply = json_decode((string) fgets($socket), true, flags: JSON_THROW_ON_ERROR);
    return $reply['result'] ?? throw new RuntimeException($reply['error']['message']);
}

$notice = '';
if (isset($_POST['name'])) {
    try {
        $job = poold('submit', ['handler' => 'welcome', 'args' => ['name' => $_POST['name']]]);
        $notice = "Queued as job {$job['id']}.";
    } catch (RuntimeException | JsonException $failure) {
        http_response_code(503);
        $notice = $failure->getMessage();
    }
}
?>
<!doctype html>
<title>Sign up</title>
<p><?= htmlspecialchars($notice) ?></p>
<form method="post"><label>Name <input name="name"></label> <button>Sign up</button></form>
