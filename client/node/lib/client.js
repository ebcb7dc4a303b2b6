'use strict';

const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');

const { encode } = require('./codec');
const { Connection } = require('./connection');
const { JobFailed, PooldError } = require('./errors');

/** @typedef {import('../index').Choice} Choice */
/** @typedef {import('../index').Duration} Duration */
/** @typedef {import('../index').JobId} JobId */
/** @typedef {import('../index').JobOptions} JobOptions */

const LINE_LIMIT = (16 << 20) - 100;
const SYSTEM_SOCKET = '/run/poold/poold.sock';
const REPEATABLE = new Set(['get', 'list', 'wait', 'logs', 'status', 'stats', 'handlers', 'schedules', 'batches', 'cancel']);

function defaultSocket() {
  const { POOLD_SOCKET, POOLD_STATE_DIR, XDG_STATE_HOME } = process.env;
  if (POOLD_SOCKET) return POOLD_SOCKET;
  const folder = POOLD_STATE_DIR || path.join(XDG_STATE_HOME || path.join(os.homedir(), '.local/state'), 'poold');
  const own = path.join(folder, 'poold.sock');
  return !fs.existsSync(own) && fs.existsSync(SYSTEM_SOCKET) ? SYSTEM_SOCKET : own;
}

/** @param {Choice} [jobs] */
function selector(jobs) {
  if (typeof jobs === 'number' || typeof jobs === 'string') return { ids: [jobs] };
  return Array.isArray(jobs) ? { ids: jobs } : jobs;
}

class Client {
  #path;
  #reconnectMs;
  #hasConnected = false;
  #closes = 0;
  /** Submits that wait for room have the second, since they hold up the calls behind them. @type {Connection[]} */
  #connections = [];

  constructor(socketPath = defaultSocket(), { reconnectTimeout = 30 } = {}) {
    this.#path = socketPath;
    this.#reconnectMs = reconnectTimeout * 1000;
  }

  /** @type {(handler: string, args?: unknown, options?: JobOptions) => Promise<JobId>} */
  submit = async (handler, args, options) => (await this.call('submit', { handler, ...options, args })).id;

  /** @type {(handler: string, args: Iterable<unknown>, options?: JobOptions) => Promise<JobId[]>} */
  submitMany = async (handler, args, options) => {
    if (typeof args === 'string') throw new TypeError("submitMany takes an array, with one job's args in each item");
    return (await this.call('submit_many', { handler, ...options, args: [...args] })).ids;
  };

  /** @type {(handler: string, args?: unknown, options?: JobOptions) => Promise<any>} */
  run = async (handler, args, options) => this.result(await this.submit(handler, args, options));

  /** @type {(id: JobId, options?: {timeout?: Duration}) => Promise<any>} */
  result = async (id, options) => {
    await this.wait(id, options);
    const job = await this.get(id);
    if (job.state !== 'succeeded') throw new JobFailed(job);
    return job.result;
  };

  /** @type {(id: JobId) => Promise<import('../index').Job>} */
  get = (id) => this.call('get', { id });

  /** @type {(jobs?: Choice, options?: {timeout?: Duration}) => Promise<import('../index').Outcomes>} */
  wait = (jobs, options) => this.call('wait', { ...selector(jobs), ...options });

  /** @type {(jobs: Choice) => Promise<number>} */
  cancel = async (jobs) => (await this.call('cancel', selector(jobs))).count;

  /** @type {(jobs: Choice) => Promise<number>} */
  retry = async (jobs) => (await this.call('retry', selector(jobs))).count;

  /** @type {(priority: number, jobs: Choice) => Promise<number>} */
  prioritize = async (priority, jobs) => (await this.call('prioritize', { priority, ...selector(jobs) })).count;

  status = () => this.call('status');

  /**
   * @param {string} method
   * @param {Record<string, any>} params
   * @returns {Promise<any>}
   */
  async call(method, params = {}) {
    const request = `"method":${JSON.stringify(method)},"params":${encode(params)}`;
    if (request.length > LINE_LIMIT / 3 && Buffer.byteLength(request) > LINE_LIMIT) {
      throw new PooldError('too_large', 'the request is over the limit of 16 MiB; send less at once');
    }
    const closes = this.#closes;
    let deadline;
    for (let pause = 5; ; pause = Math.min(pause * 2, 250)) {
      const began = Date.now();
      const connection = this.#connection(params.block ? 1 : 0);
      try {
        return await connection.call(request);
      } catch (error) {
        const { kind } = /** @type {PooldError} */ (error);
        const repeatable = REPEATABLE.has(method) || typeof params.key === 'string';
        // A submit that waits is told of a stop after its job was accepted, too.
        const isSafe =
          kind === 'no_daemon' ||
          (kind === 'stopping' && (repeatable || !params.wait)) ||
          (kind === 'connection_lost' && repeatable);
        this.#hasConnected ||= connection.hasConnected;
        const now = Date.now();
        if (deadline === undefined || now - began > 1000) {
          deadline = now + (this.#hasConnected ? this.#reconnectMs : Math.min(this.#reconnectMs, 2000));
        }
        if (isSafe && now < deadline && closes === this.#closes) await sleep(pause);
        if (!isSafe || now >= deadline || closes !== this.#closes) throw error;
      }
    }
  }

  close() {
    this.#closes++;
    this.#connections.forEach((connection) => connection.close());
  }

  /** @param {number} lane */
  #connection(lane) {
    const known = this.#connections[lane];
    this.#hasConnected ||= known?.hasConnected ?? false;
    return known?.isRetired === false ? known : (this.#connections[lane] = new Connection(this.#path));
  }
}

module.exports = { Client };
