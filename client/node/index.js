'use strict';

const { Client } = require('./lib/client');
const { JobFailed, PermanentError, PooldError } = require('./lib/errors');
const { handler, serve } = require('./lib/worker');

module.exports = { Client, JobFailed, PermanentError, PooldError, handler, serve };
