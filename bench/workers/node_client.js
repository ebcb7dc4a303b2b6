'use strict';

// node_client.js SOCKET JOBS IN_FLIGHT [CHUNK] prints the seconds that the jobs took.

const { Client } = require('../../client/node');

async function main() {
  const [jobs, inFlight, chunk] = process.argv.slice(3).map(Number);
  const client = new Client(process.argv[2]);
  const args = 'x'.repeat(98);
  await client.status();
  const start = performance.now();
  let sent = 0;
  const submitSome = async () => {
    while (sent < jobs) {
      sent += chunk || 1;
      await (chunk ? client.submitMany('noop', Array(chunk).fill(args)) : client.submit('noop', args));
    }
  };
  await Promise.all(Array.from({ length: inFlight }, submitSome));
  await client.wait();
  console.log((performance.now() - start) / 1000);
}

void main();
