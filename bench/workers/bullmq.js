'use strict';

// bullmq.js work SOCKET CONCURRENCY, or bullmq.js submit SOCKET JOBS, which prints the seconds that they took.

const { setTimeout: sleep } = require('node:timers/promises');
const { Queue, Worker } = require('bullmq');

const [role, path, number] = process.argv.slice(2);
const connection = { path };

async function work() {
  const worker = new Worker('q', async (job) => job.data, { connection, concurrency: Number(number) });
  await worker.waitUntilReady();
  console.log('ready');
}

async function submit() {
  const queue = new Queue('q', { connection });
  await queue.waitUntilReady();
  const chunk = Array.from({ length: 1000 }, () => ({ name: 'echo', data: 'x'.repeat(98) }));
  const start = performance.now();
  for (let sent = 0; sent < Number(number); sent += chunk.length) await queue.addBulk(chunk);
  while ((await queue.getCompletedCount()) < Number(number)) await sleep(10);
  console.log((performance.now() - start) / 1000);
  await queue.close();
}

void (role === 'work' ? work() : submit());
