import { call } from './api.js';
import { chart } from './chart.js';
import { h } from './dom.js';
import * as format from './format.js';
import { act, address, bulkButton, card, countLink, jobButton, jobLink, progressOf, select, table } from './widgets.js';

/** @typedef {import('./dom.js').Item} Item */

/** @type {(histories: Record<string, (number | null)[]>[]) => Item} */
function charts(histories) {
  /** @type {(name: string, combine: (values: number[]) => number) => (number | null)[]} */
  const across = (name, combine) =>
    histories[0][name].map((_, second) => {
      const values = histories.flatMap((history) => history[name][second] ?? []);
      return values.length > 0 ? combine(values) : null;
    });
  /** @type {(name: string) => import('./chart.js').Series} */
  const total = (name) => ({ name, colour: name, values: across(name, (values) => values.reduce((a, b) => a + b)) });
  /** @type {(name: string, colour: string) => import('./chart.js').Series} */
  const slowest = (name, colour) => ({ name, colour, values: across(name, (values) => Math.max(...values)) });
  return h('div', { class: 'columns', key: 'charts' }, [
    chart('Jobs a second', [total('succeeded'), total('failed')], format.brief),
    chart('Backlog', [total('queued'), total('running')], format.brief),
    chart(histories.length > 1 ? 'Latency, slowest pool' : 'Latency', [slowest('wait', 'queued'), slowest('run', 'running')], format.span),
  ]);
}

/** @type {(pool: any) => Item} */
function outlook({ problem, paused, paused_all_hosts: everywhere, shared, stats }) {
  if (problem) return h('span', { class: 'failed' }, 'stuck');
  if (paused) return h('span', { class: 'warning' }, everywhere ? 'paused on all hosts' : shared ? 'paused on this host' : 'paused');
  if (stats.time_to_empty !== null) return h('span', {}, `empty in ${format.span(stats.time_to_empty)}`);
  return stats.oldest_queued > 1 ? h('span', { class: 'warning' }, 'falling behind') : h('span', { class: 'succeeded' }, 'keeping up');
}

/** @type {(pool: any) => Item} */
function sizeField({ name, max_workers: value }) {
  /** @param {{target: HTMLInputElement}} event */
  const onchange = ({ target }) =>
    target.reportValidity() && act('resize', { pool: name, max_workers: target.valueAsNumber }, `Pool ${name} has at most ${target.value} workers`);
  return h('input', { type: 'number', min: 1, required: '', value, 'aria-label': `Most workers in pool ${name}`, onchange });
}

/** @type {(pool: any) => Item} */
function pauseButton({ name, paused, paused_all_hosts: everywhere }) {
  const [text, done] = paused ? ['Resume', 'Resumed'] : ['Pause', 'Paused'];
  const onclick = everywhere
    ? () => confirm(`Lift the pause of pool ${name} on all hosts?`) && act('resume', { pool: name, all_hosts: true }, 'Lifted the pause on all hosts')
    : () => act(text.toLowerCase(), { pool: name }, `${done} pool ${name}`);
  return h('button', { 'aria-label': `${text} pool ${name}`, onclick }, text);
}

/** @type {(pools: any[]) => Item} */
function poolTable(pools) {
  /** @type {(title: string, state: string) => [string, string, (pool: any) => Item]} */
  const counted = (title, state) => [title, 'number', (pool) => countLink(pool[state], { pool: pool.name, state })];
  return table(pools, (pool) => pool.name, [
    ['Pool', '', ({ name, shared }) => [h('a', { href: address('jobs', { pool: name }) }, name), shared && h('span', { class: 'faint' }, ' shared')]],
    ['Outlook', '', outlook],
    counted('Running', 'running'),
    counted('Queued', 'queued'),
    counted('Scheduled', 'scheduled'),
    counted('Blocked', 'blocked'),
    counted('Failed', 'failed'),
    ['Jobs/s', 'number', (pool) => format.brief(pool.stats.rate)],
    ['Oldest', 'number', (pool) => format.span(pool.stats.oldest_queued)],
    ['Wait', 'number', (pool) => format.span(pool.stats.wait)],
    ['Run', 'number', (pool) => format.span(pool.stats.run)],
    ['Workers', 'number', (pool) => [`${pool.workers} of `, sizeField(pool)]],
    ['', 'actions', pauseButton],
  ], 'There is no such pool.');
}

/** A handler whose jobs have retries left is in no list of failures. @type {(pools: any[]) => Item[]} */
function failingHandlers(pools) {
  const rows = pools
    .flatMap(({ name: pool, failed, stats }) =>
      Object.entries(stats.handlers).map(([handler, counts]) => ({ pool, handler, mayHaveFailed: failed > 0 && counts.failed > 0, ...counts })))
    .filter((row) => row.failed_attempts > 0)
    .sort((a, b) => b.failed_attempts - a.failed_attempts);
  const failing = table(rows, ({ pool, handler }) => `${pool} ${handler}`, [
    ['Handler', '', ({ pool, handler }) => h('a', { href: address('jobs', { pool, handler }) }, handler)],
    ['Pool', '', (row) => row.pool],
    ['Failed attempts', 'number', (row) => format.count(row.failed_attempts)],
    ['Share of its attempts', 'number', (row) => `${format.brief((100 * row.failed_attempts) / (row.failed_attempts + row.succeeded))}%`],
    ['With no retry left', 'number', (row) => format.count(row.failed)],
    ['', 'actions', ({ pool, handler, mayHaveFailed }) => mayHaveFailed && bulkButton('retry', { pool, handler, state: 'failed' }, 'Retry failed')],
  ], '');
  return rows.length > 0 ? [card('Handlers that have failed', h('span', { class: 'faint' }, 'since the daemon started'), failing)] : [];
}

/** @type {(running: any[], failed: any[], isPartial: boolean) => Item} */
function jobTables(running, failed, isPartial) {
  const shown = 8;
  const where = isPartial ? ' in the pools that can be reached' : '';
  /** @type {(state: string) => Item} */
  const all = (state) => h('a', { href: address('jobs', { state }) }, `All ${state}`);
  running.sort((a, b) => Date.parse(a.started_at) - Date.parse(b.started_at));
  failed.sort((a, b) => Date.parse(b.finished_at) - Date.parse(a.finished_at));
  return h('div', { class: 'columns wide', key: 'jobs' }, [
    card('Running longest', all('running'), table(running.slice(0, shown), (job) => job.id, [
      ['Job', '', (job) => jobLink(job.id)],
      ['Handler', '', (job) => job.handler],
      ['For', 'number', format.runTime],
      ['Progress or args', 'long', (job) => (job.progress !== null || job.message ? progressOf(job) : h('code', {}, format.args(job)))],
      ['', 'actions', jobButton],
    ], `Nothing is running${where}.`)),
    card('Latest failures', all('failed'), table(failed.slice(0, shown), (job) => job.id, [
      ['Job', '', (job) => jobLink(job.id)],
      ['Handler', '', (job) => job.handler],
      ['When', 'number', (job) => format.relative(job.finished_at)],
      ['Error', 'long failed', (job) => job.error?.trim().split('\n').pop()],
      ['', 'actions', jobButton],
    ], `Nothing has failed${where}.`)),
  ]);
}

/** @type {import('./widgets.js').Page} */
export async function overview(query, status) {
  const pool = query.get('pool') ?? undefined;
  const seconds = query.get('seconds') ?? '300';
  const [stats, running, failed] = await Promise.all([
    call('stats', { seconds: Number(seconds) }),
    call('list', { pool, state: 'running', brief: true, limit: 200 }),
    call('list', { pool, state: 'failed', brief: true, newest: true, limit: 50 }),
  ]);
  const names = Object.keys(status.pools).filter((name) => Object.hasOwn(stats.pools, name));
  const pools = names.filter((name) => name === (pool ?? name)).map((name) => ({ name, ...status.pools[name], stats: stats.pools[name] }));
  /** @type {(change: object) => void} */
  const go = (change) => location.replace(address('', { pool, seconds, ...change }));
  return [
    h('div', { class: 'bar', key: 'choices' }, [
      select('Pool', pool ?? '', [['', 'all'], ...names.map((name) => [name])], (value) => go({ pool: value })),
      select('Last', seconds, [['60', 'minute'], ['300', '5 minutes'], ['900', '15 minutes']], (value) => go({ seconds: value })),
    ]),
    ...(pools.length > 0 ? [charts(pools.map((each) => each.stats.history))] : []),
    card('Pools', null, poolTable(pools)),
    ...failingHandlers(pools),
    jobTables(running.jobs, failed.jobs, 'problem' in running),
  ];
}
