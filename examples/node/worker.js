'use strict';

const { createHash } = require('node:crypto');
const { createReadStream } = require('node:fs');
const poold = require('poold');

poold.serve({
  async checksum({ file }, job) {
    const hash = createHash('sha256');
    for await (const piece of createReadStream(file, { signal: job.signal })) hash.update(piece);
    return hash.digest('hex');
  },
});
