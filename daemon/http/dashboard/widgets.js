import { call } from './api.js';
import { h } from './dom.js';
import * as format from './format.js';

/** @typedef {import('./dom.js').Item} Item */
/** @typedef {import('./dom.js').Content} Content */
/** @typedef {(query: URLSearchParams, status: any) => Promise<Item[]>} Page */

/** @type {(page: string, query: Record<string, any>) => string} */
export function address(page, query) {
  return `#/${page}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`;
}

/** @type {(title: string, tools: Content, ...content: Content[]) => Item} */
export function card(title, tools, ...content) {
  return h('section', { key: title, 'aria-label': title }, h('div', { class: 'bar' }, h('h2', {}, title), tools), ...content);
}

/**
 * A column is its title, its class, and what it shows of a row.
 * @type {(rows: any[], keyOf: (row: any) => unknown, columns: [string, string, (row: any) => Content][], ifEmpty: string) => Item}
 */
export function table(rows, keyOf, columns, ifEmpty) {
  if (rows.length === 0) return h('p', { class: 'faint' }, ifEmpty);
  /** @type {(row: any) => Item} */
  const line = (row) => h('tr', { key: keyOf(row) }, columns.map(([, kind, show]) => h('td', { class: kind }, show(row))));
  const titles = columns.map(([title, kind]) => h('th', { class: kind, scope: 'col' }, title));
  return h('table', {}, h('thead', {}, h('tr', {}, titles)), h('tbody', {}, rows.map(line)));
}

/** @type {(label: string, value: string, options: string[][], choose: (value: string) => void) => Item} */
export function select(label, value, options, choose) {
  const items = options.map(([option, text]) => h('option', { key: option, value: option }, text ?? option));
  /** @param {{target: HTMLSelectElement}} event */
  const onchange = (event) => choose(event.target.value);
  return h('label', { key: label }, label, h('select', { value, onchange }, items));
}

/** Makes a change, says how it went, and refreshes. @type {(method: string, params: object, done: string) => Promise<void>} */
export async function act(method, params, done) {
  const say = await call(method, params).then(
    (result) => ('count' in result ? `${done} ${format.count(result.count)} job${result.count === 1 ? '' : 's'}` : done),
    (failure) => failure.message,
  );
  dispatchEvent(new CustomEvent('acted', { detail: say }));
}

/** @type {(job: any) => Item | false} */
export function jobButton({ id, state }) {
  if (state === 'succeeded') return false;
  const [text, method, done] = ['failed', 'cancelled'].includes(state) ? ['Retry', 'retry', 'Retrying'] : ['Cancel', 'cancel', 'Cancelled'];
  const onclick = () => (state !== 'running' || confirm(`Cancel job ${id}, which is running?`)) && act(method, { ids: [id] }, done);
  return h('button', { key: method, 'aria-label': `${text} job ${id}`, onclick }, text);
}

/** For all jobs that match, once the user has agreed. @type {(method: 'retry' | 'cancel', filter: Record<string, string>, text: string) => Item} */
export function bulkButton(method, filter, text) {
  const which = Object.entries(filter).map(([name, value]) => `${name} ${value}`).join(', ');
  const question = `${method === 'retry' ? 'Retry' : 'Cancel'} all jobs with ${which}?`;
  const onclick = () => confirm(question) && act(method, filter, method === 'retry' ? 'Retrying' : 'Cancelled');
  return h('button', { key: method, title: question, onclick }, text);
}

/** @type {(id: number | string) => Item} */
export const jobLink = (id) => h('a', { href: address('job', { id }) }, id);

/** A count that leads to its jobs. @type {(count: number, filter: Record<string, string>) => Item} */
export function countLink(count, filter) {
  if (count === 0) return h('span', { class: 'faint' }, 0);
  return h('a', { href: address('jobs', filter), class: filter.state === 'failed' && 'failed' }, format.count(count));
}

/** @type {(job: any) => Item} */
export function stateOf(job) {
  return h('span', { class: job.state }, job.state, job.reason && ` (${format.reason(job)})`);
}

/** @type {(job: any) => Content} */
export function progressOf({ progress, message }) {
  return [progress !== null && [h('progress', { value: progress }), `${Math.floor(progress * 100)}% `], message];
}
