'use strict';

// JSON in which an integer that a number cannot hold is a BigInt. Such an integer passes through the built-in
// parser and writer as a string with a mark that no data can guess.

const mark = `bigint-${require('node:crypto').randomUUID()}:`;
const markedString = new RegExp(`"${mark}(-?\\d+)"`, 'g');
const token = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** @param {string} text */
function decode(text) {
  if (!/[:,[\s-]\d{16}/.test(text)) return JSON.parse(text);
  const marked = text.replace(token, (found) =>
    /^-?\d{16,}$/.test(found) && !Number.isSafeInteger(Number(found)) ? `"${mark}${found}"` : found,
  );
  return JSON.parse(marked, (_key, value) =>
    typeof value === 'string' && value.startsWith(mark) ? BigInt(value.slice(mark.length)) : value,
  );
}

/** @param {unknown} value */
function encode(value) {
  let text;
  try {
    text = JSON.stringify(value);
  } catch {
    text = JSON.stringify(value, (_key, each) => (typeof each === 'bigint' ? mark + each : each));
    text = text.replace(markedString, '$1');
  }
  // The daemon refuses the whole line for these, and could not say which request it was.
  if (text?.includes('\\ud') && /(?<!\\)(?:\\\\)*\\ud[89a-f]/.test(text)) {
    throw new TypeError('a string holds half of a surrogate pair, which is not text');
  }
  return text ?? 'null';
}

/**
 * @param {import('node:stream').Readable} stream
 * @param {(message: any) => void} take
 */
function readMessages(stream, take) {
  let partial = '';
  stream.setEncoding('utf8');
  stream.on('data', (/** @type {string} */ piece) => {
    const lines = piece.split('\n');
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? '';
    for (const line of lines) take(decode(line));
  });
}

module.exports = { encode, readMessages };
