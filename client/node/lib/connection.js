'use strict';

const fs = require('node:fs');
const net = require('node:net');
const path = require('node:path');

const { readMessages } = require('./codec');
const { PooldError } = require('./errors');

/** @typedef {{resolve: (result: any) => void, reject: (error: Error) => void, batch: {sent: boolean}}} Open */

/** One socket, on which any number of calls are open at once. */
class Connection {
  /** It takes no new calls. */
  isRetired = false;
  hasConnected = false;
  /** @type {Map<number, Open>} */
  #open = new Map();
  #lastId = 0;
  #unsent = '';
  /** The calls of one write share its fate. */
  #batch = { sent: false };
  #socket;
  #path;

  /** @param {string} socketPath */
  constructor(socketPath) {
    this.#path = socketPath;
    const isLong = Buffer.byteLength(socketPath) >= 108 && fs.existsSync(socketPath);
    const folder = isLong ? fs.openSync(path.dirname(socketPath), 'r') : undefined;
    this.#socket = net.connect(isLong ? `/proc/self/fd/${folder}/${path.basename(socketPath)}` : socketPath);
    this.#socket.on('connect', () => {
      this.hasConnected = true;
      this.#flush();
    });
    this.#socket.on('error', (error) => this.#end(error));
    this.#socket.on('end', () => this.#end());
    this.#socket.on('close', () => {
      if (folder !== undefined) fs.closeSync(folder);
      this.#end();
    });
    readMessages(this.#socket, (message) => this.#take(message));
  }

  /**
   * @param {string} request its members, less the id
   * @returns {Promise<any>}
   */
  call(request) {
    const id = ++this.#lastId;
    if (this.#unsent === '') process.nextTick(() => this.#flush());
    this.#unsent += `{"jsonrpc":"2.0","id":${id},${request}}\n`;
    if (this.#open.size === 0) this.#socket.ref();
    return new Promise((resolve, reject) => this.#open.set(id, { resolve, reject, batch: this.#batch }));
  }

  close() {
    this.#end();
  }

  #flush() {
    if (!this.hasConnected || this.#socket.destroyed || this.#unsent === '') return;
    const batch = this.#batch;
    const lines = this.#unsent;
    const isSingle = lines.indexOf('\n') === lines.length - 1;
    this.#batch = { sent: false };
    this.#unsent = '';
    this.#socket.write(lines);
    // A write that fails at once wrote nothing, unless the daemon died between two parts of a long one.
    batch.sent = !this.#socket.errored || (!isSingle && lines.length > 16384);
  }

  /** @param {any} message */
  #take(message) {
    const open = this.#open.get(message.id);
    if (message.id === null) this.#end(new PooldError(message.error.data.kind, message.error.message));
    if (open === undefined) return;
    this.#open.delete(message.id);
    // A write to a daemon that has just left would cost the replies that are still unread.
    if (message.error?.data.kind === 'stopping') this.isRetired = true;
    if (this.#open.size === 0) this.isRetired ? this.#end() : this.#socket.unref();
    if (message.error) open.reject(new PooldError(message.error.data.kind, message.error.message));
    else open.resolve(message.result);
  }

  /** @param {NodeJS.ErrnoException} [cause] */
  #end(cause) {
    this.isRetired = true;
    this.#socket.destroy();
    const unsent =
      cause?.code === 'EACCES'
        ? new PooldError('forbidden', `cannot open ${this.#path}; ask to be added to the socket's group`)
        : new PooldError('no_daemon', `no daemon listens on ${this.#path}; start one with 'poolctl start'`);
    const why = cause instanceof PooldError ? cause.message : `the daemon at ${this.#path} went away before it answered`;
    // A reset, unlike a plain end, means that the daemon closed with the last request still unread.
    const unread = cause?.code === 'ECONNRESET' && this.#open.size === 1 && this.#open.has(this.#lastId) && this.#unsent === '';
    for (const { reject, batch } of this.#open.values()) {
      reject(batch.sent && !unread ? new PooldError('connection_lost', why) : unsent);
    }
    this.#open.clear();
  }
}

module.exports = { Connection };
