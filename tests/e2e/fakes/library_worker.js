'use strict';

const { once } = require('node:events');
const { setTimeout: sleep } = require('node:timers/promises');
const poold = require('poold');

poold.handler('later', (seconds, job) => sleep(seconds * 1000, job.id, { signal: job.signal }));
poold.serve({
  plain(args, job) {
    process.stdout.write('printed');
    job.progress(0.5, 'half');
    return [args, job.id, job.attempt];
  },
  async until_cancelled(_args, job) {
    job.progress(0);
    await once(job.signal, 'abort');
  },
  fail(args) {
    if (args === 'result') return '\ud800';
    throw new (args === 'permanent' ? poold.PermanentError : Error)('no luck \ud800');
  },
});
