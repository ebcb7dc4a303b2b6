'use strict';

// Says on stdout when it wants the daemon restarted, and goes on when a line comes on stdin.

const assert = require('node:assert/strict');
const { once } = require('node:events');
const { Client, JobFailed } = require('poold');

async function restart(how) {
  console.log(how);
  await once(process.stdin, 'data');
}

async function main() {
  const client = new Client();
  const big = { n: 123456789012345678901234567890n, m: -9007199254740993n, text: '1234567890123456789', f: 0.1234567890123456 };
  assert.deepEqual(await client.run('echo', big), big);
  const ids = await client.submitMany('echo', [1, 2], { batch: 'b', at: new Date() });
  assert.equal((await client.wait({ batch: 'b' })).succeeded, 2);
  assert.equal((await client.get(ids[1])).result, 2);
  const many = await Promise.all(Array.from({ length: 500 }, () => client.submit('noop')));
  assert.equal(new Set(many).size, 500);

  const delayed = await client.submit('noop', null, { delay: '1h' });
  assert.deepEqual([await client.prioritize(3, delayed), await client.cancel(delayed), await client.retry([delayed])], [1, 1, 1]);
  await assert.rejects(client.wait(delayed, { timeout: 0 }), { kind: 'timeout' });
  await assert.rejects(client.submit('ecko'), { kind: 'unknown_handler', message: /did you mean/ });
  await assert.rejects(client.run('sleep'), (error) => error instanceof JobFailed && error.job.reason === 'error');
  await assert.rejects(new Client('/nowhere', { reconnectTimeout: 0 }).status(), { kind: 'no_daemon' });

  const waiting = client.wait(delayed);
  const submit = (key) => client.call('submit', { handler: 'noop', after: [delayed], wait: true, label: 'cut off', key });
  const unkeyed = assert.rejects(submit(undefined), { kind: 'connection_lost' });
  const keyed = submit('k');
  await client.status();
  await restart('crash');
  await unkeyed;
  while ((await client.status()).pools.default.blocked < 2);
  await client.cancel(delayed);
  assert.equal((await waiting).cancelled, 1);
  assert.equal((await keyed).reason, 'dependency');

  await restart('restart');
  assert.equal(await client.run('echo', 'back'), 'back');
  process.stdin.destroy();
}

void main();
