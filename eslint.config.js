'use strict';

module.exports = [
  { ignores: ['build/'] },
  require('@eslint/js').configs.recommended,
  { languageOptions: { sourceType: 'commonjs', globals: require('globals').node } },
];
