'use strict';

const globals = require('globals');
const dashboard = ['daemon/http/dashboard/*.js'];

module.exports = [
  { ignores: ['build/'] },
  require('@eslint/js').configs.recommended,
  { ignores: dashboard, languageOptions: { sourceType: 'commonjs', globals: globals.node } },
  { files: dashboard, languageOptions: { sourceType: 'module', globals: globals.browser } },
];
