import { call } from './api.js';
import { h } from './dom.js';
import * as format from './format.js';
import { parseId } from './jobs.js';
import { address, card, jobButton, jobLink, progressOf, stateOf, table } from './widgets.js';

/** @typedef {import('./dom.js').Item} Item */

const longestText = 200_000;

/** @type {(text: string, props?: object) => Item} */
function block(text, props = {}) {
  const cut = text.length > longestText && `\n… and ${format.count(text.length - longestText)} more characters; poolctl show --json has all`;
  return h('pre', { tabindex: 0, ...props }, text.slice(0, longestText), cut);
}

/** @type {(id: unknown, stream: string, attempt: number | undefined) => Promise<Item[]>} */
async function output(id, stream, attempt) {
  const tail = 65536;
  const decoder = new TextDecoder();
  let text = '';
  let [offset, first] = [0, Infinity];
  // The end of a long output can come in two pieces.
  for (let pieces = 0; pieces < 2; pieces++) {
    const { data, next, eof, notice } = await call('logs', { id, stream, attempt, offset, tail });
    if (notice && stream === 'stdout') return [card('Output', null, h('p', { class: 'faint' }, notice))];
    const bytes = typeof data === 'string' ? new TextEncoder().encode(data) : Uint8Array.from(atob(data.base64), (byte) => byte.charCodeAt(0));
    text += decoder.decode(bytes, { stream: !eof });
    [offset, first] = [next, Math.min(first, next - bytes.length)];
    if (eof || first === 0) break;
  }
  const note = first > 0 && h('span', { class: 'faint' }, `less the first ${format.count(first)} bytes`);
  return text ? [card(attempt ? `${stream} of attempt ${attempt}` : stream, note, block(text, { 'data-follow': true }))] : [];
}

/** @type {(job: any) => Item} */
function facts(job) {
  /** @type {(name: string) => Item} */
  const others = (name) => job[name] && h('a', { href: address('jobs', { [name]: job[name] }) }, job[name]);
  /** @type {Record<string, import('./dom.js').Content>} */
  const rows = {
    State: stateOf(job),
    Waiting: job.waiting,
    Progress: (job.progress !== null || job.message) && progressOf(job),
    Handler: others('handler'),
    Pool: others('pool'),
    Batch: others('batch'),
    Host: job.host,
    Label: job.label,
    Key: job.key,
    Serial: job.serial,
    Priority: job.priority,
    After: job.after?.slice(0, 100).map((/** @type {number} */ id) => [jobLink(id), ' ']),
    Retries: job.retries,
    Timeout: job.timeout && format.span(job.timeout),
    Submitted: format.moment(job.submitted_at),
    Due: format.moment(job.due_at),
    Started: format.moment(job.started_at),
    Finished: format.moment(job.finished_at),
    'Run time': job.started_at && format.runTime(job),
  };
  const given = Object.entries(rows).filter(([, value]) => value);
  return h('dl', {}, given.map(([name, value]) => [h('dt', { key: name }, name), h('dd', { key: name }, value)]));
}

/** @type {(job: any) => Item} */
function attempts(job) {
  const all = [...(job.history ?? []), ...(job.started_at ? [{ ...job, attempt: job.attempts }] : [])];
  return table(all, (row) => row.attempt, [
    ['Attempt', '', ({ attempt }) => h('a', { href: address('job', { id: job.id, attempt }), title: 'Show its error and output' }, attempt)],
    ['Started', '', (row) => format.relative(row.started_at)],
    ['Run time', 'number', format.runTime],
    ['Ending', '', (row) => format.reason(row) || (row.state ?? 'cancelled')],
    ['Error', 'long failed', (row) => row.error?.trim().split('\n').pop()],
  ], 'It has not started.');
}

/** @type {import('./widgets.js').Page} */
export async function job(query) {
  const id = parseId(query.get('id') ?? '');
  const attempt = Number(query.get('attempt')) || undefined;
  const [shown, ...streams] = await Promise.all([call('get', { id }), output(id, 'stdout', attempt), output(id, 'stderr', attempt)]);
  const chosen = shown.history?.find((/** @type {any} */ earlier) => earlier.attempt === attempt);
  const error = chosen ? chosen.error : shown.state === 'scheduled' ? shown.history?.at(-1).error : shown.error;
  /** @type {(title: string, value: unknown) => Item[]} */
  const json = (title, value) => (value === null ? [] : [card(title, null, block(JSON.stringify(value, null, 2)))]);
  return [
    h('div', { class: 'columns wide', key: 'top' }, card(`Job ${id}`, jobButton(shown), facts(shown)), json('Args', shown.args)),
    ...(error ? [card('Error', null, block(error, { class: 'failed' }))] : []),
    ...json('Result', shown.result),
    card('Attempts', null, attempts(shown)),
    ...streams.flat(),
  ];
}
