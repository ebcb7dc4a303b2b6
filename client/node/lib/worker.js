'use strict';

// Serves handlers as a warm worker: jobs come on descriptor 3, and replies go to 4.

const fs = require('node:fs');
const net = require('node:net');
const util = require('node:util');

const { encode, readMessages } = require('./codec');
const { PermanentError } = require('./errors');

const VALUE_LIMIT = 4 << 20;

/** @type {Map<string, import('../index').Handler>} */
const handlers = new Map();
/** @type {Map<number, RunningJob>} */
const running = new Map();
let unsent = '';

function flush() {
  const bytes = Buffer.from(unsent);
  unsent = '';
  for (let done = 0; done < bytes.length; ) done += fs.writeSync(4, bytes, done);
}

/** @param {string} text */
const wellFormed = (text) => Buffer.from(text).toString();

class RunningJob {
  /** @type {AbortController | undefined} */
  #controller;

  /** @param {{id: number, attempt: number}} message */
  constructor({ id, attempt }) {
    this.id = id;
    this.attempt = attempt;
  }

  // Made on demand, since it costs more than the rest of a job.
  get signal() {
    return (this.#controller ??= new AbortController()).signal;
  }

  abort() {
    (this.#controller ??= new AbortController()).abort();
  }

  /** @param {number} fraction */
  progress(fraction, message = '') {
    unsent += encode({ id: this.id, progress: fraction, message: wellFormed(message) }) + '\n';
    flush(); // At once: the handler may not give way for a long time.
  }
}

/** @param {unknown} result */
function resultMember(result) {
  let text;
  try {
    text = encode(result);
  } catch (error) {
    throw new PermanentError(`the result is not JSON: ${error}`);
  }
  if (text.length > VALUE_LIMIT) throw new PermanentError('the result is over the limit of 4 MiB');
  return `"result":${text}`;
}

/** @param {{id: number, attempt: number, handler: string, args: unknown}} message */
async function run(message) {
  const job = new RunningJob(message);
  running.set(job.id, job);
  let member;
  try {
    const known = handlers.get(message.handler);
    if (!known) {
      throw new PermanentError(`this worker has no handler '${message.handler}'; it has: ${[...handlers.keys()].join(', ')}`);
    }
    member = resultMember(await known(message.args, job));
  } catch (error) {
    const text = wellFormed((typeof error === 'string' ? error : util.inspect(error)).slice(0, 60000));
    member = `"error":${encode(text)},"retry":${!(error instanceof PermanentError)}`;
  }
  running.delete(job.id);
  // What it printed is this job's output, not the next one's.
  for (const stream of [process.stdout, process.stderr]) {
    if (stream.writableLength > 0) await new Promise((resolve) => stream.write('', resolve));
  }
  if (unsent === '') process.nextTick(flush);
  unsent += `{"id":${job.id},${member}}\n`;
}

/** @type {import('../index').handler} */
function handler(name, known) {
  if (handlers.has(name)) throw new Error(`there is already a handler '${name}'`);
  handlers.set(name, known);
}

/** @type {import('../index').serve} */
function serve(more = {}) {
  if (!process.env.POOLD_WORKER_CONCURRENCY) {
    throw new Error('poold starts this program: put it in a pool of the config, as worker = ["node", ...]');
  }
  for (const [name, known] of Object.entries(more)) handler(name, known);
  const jobs = new net.Socket({ fd: 3, readable: true, writable: false });
  readMessages(jobs, (message) => (message.cancel ? running.get(message.id)?.abort() : void run(message)));
  jobs.on('end', () => process.exit(0));
  unsent = '{"ready":true}\n';
  flush();
}

module.exports = { handler, serve };
