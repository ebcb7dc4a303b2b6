import { call } from './api.js';
import { h } from './dom.js';
import * as format from './format.js';
import { address, bulkButton, card, jobButton, jobLink, select, stateOf, table } from './widgets.js';

const states = ['scheduled', 'blocked', 'queued', 'running', 'succeeded', 'failed', 'cancelled'];

/** An id from a text box or an address. @type {(text: string) => number | string} */
export const parseId = (text) => (/^\d+$/.test(text) ? Number(text) : text);

/** @type {(label: string, value: string, take: (value: string) => void) => import('./dom.js').Item} */
function textField(label, value, take) {
  /** @param {{target: HTMLInputElement}} event */
  const onchange = (event) => take(event.target.value);
  return h('label', { key: label }, label, h('input', { value, size: 12, onchange }));
}

/** @type {import('./widgets.js').Page} */
export async function jobs(query, status) {
  const filter = Object.fromEntries([...query].filter(([name]) => ['state', 'pool', 'handler', 'batch'].includes(name)));
  const before = query.get('before');
  const [page, { handlers }] = await Promise.all([
    call('list', { ...filter, before: before?.split(',').map(parseId), newest: true, brief: true, limit: 50 }),
    call('handlers'),
  ]);
  const rows = page.jobs.toReversed();

  /** @type {(name: string) => (value: string) => void} */
  const set = (name) => (value) => location.replace(address('jobs', { ...filter, [name]: value }));
  /** @type {(label: string, name: string, options: string[]) => import('./dom.js').Item} */
  const choice = (label, name, options) => {
    const all = [...new Set(options.concat(filter[name] ?? []))];
    return select(label, filter[name] ?? '', [['', 'any'], ...all.map((option) => [option])], set(name));
  };
  const isFinished = ['succeeded', 'failed', 'cancelled'].includes(filter.state);
  const bulk = rows.length > 0 && filter.state && filter.state !== 'succeeded';
  return [
    h('div', { class: 'bar', key: 'filters' }, [
      choice('State', 'state', states),
      choice('Pool', 'pool', Object.keys(status.pools)),
      choice('Handler', 'handler', handlers.map((/** @type {any} */ handler) => handler.name)),
      textField('Batch', filter.batch ?? '', set('batch')),
      textField('Go to job', '', (id) => location.assign(address('job', { id: id.trim() }))),
    ]),
    card(
      'Jobs, newest first',
      [
        before && h('a', { key: 'newest', href: address('jobs', filter) }, 'Newest'),
        page.older && h('a', { key: 'older', href: address('jobs', { ...filter, before: page.older.join() }) }, 'Older'),
        bulk && (isFinished ? bulkButton('retry', filter, 'Retry all') : bulkButton('cancel', filter, 'Cancel all')),
      ],
      page.problem && h('p', { class: 'warning' }, page.problem),
      table(rows, (job) => job.id, [
        ['Job', '', (job) => jobLink(job.id)],
        ['State', '', stateOf],
        ['Handler', '', (job) => job.handler],
        ['Pool', '', (job) => job.pool],
        ['Attempts', 'number', (job) => job.attempts],
        ['Submitted', 'number', (job) => format.relative(job.submitted_at)],
        ['Run time', 'number', format.runTime],
        ['Label and args', 'long', (job) => [job.label && `${job.label} `, h('code', { class: 'faint' }, format.args(job))]],
        ['', 'actions', jobButton],
      ], 'No job matches.'),
    ),
  ];
}
