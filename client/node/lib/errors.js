'use strict';

class PooldError extends Error {
  /**
   * @param {import('../index').ErrorKind} kind
   * @param {string} message
   */
  constructor(kind, message) {
    super(message);
    this.name = new.target.name;
    this.kind = kind;
  }
}

class JobFailed extends PooldError {
  /** @param {import('../index').Job} job */
  constructor(job) {
    super('job_failed', `job ${job.id} ${job.state}: ${job.error ?? 'no error'}`);
    this.job = job;
  }
}

class PermanentError extends Error {
  name = 'PermanentError';
}

module.exports = { JobFailed, PermanentError, PooldError };
