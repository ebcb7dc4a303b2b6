// The pages of batches and of schedules.

import { call } from './api.js';
import { h } from './dom.js';
import * as format from './format.js';
import { address, bulkButton, card, countLink, jobLink, table } from './widgets.js';

/** @type {import('./widgets.js').Page} */
export async function batches() {
  const rows = (await call('batches')).batches.toReversed().map((/** @type {any} */ batch) => ({
    ...batch,
    unfinished: batch.scheduled + batch.blocked + batch.queued + batch.running,
    finished: batch.succeeded + batch.failed + batch.cancelled,
  }));
  /** @type {(title: string, state: string) => [string, string, (batch: any) => import('./dom.js').Item]} */
  const counted = (title, state) => [title, 'number', (batch) => countLink(batch[state], { batch: batch.name, state })];
  return [
    card('Batches, newest first', null, table(rows, (batch) => `${batch.uid} ${batch.name}`, [
      ['Batch', 'long', (batch) => h('a', { href: address('jobs', { batch: batch.name }) }, batch.name)],
      ['Progress', '', (batch) => [
        h('progress', { value: batch.finished, max: batch.finished + batch.unfinished || 1 }),
        `${format.count(batch.finished)} of ${format.count(batch.finished + batch.unfinished)}`,
        batch.open && ', more to come',
        batch.cut_short && h('span', { class: 'warning' }, ', input cut short'),
      ]],
      counted('Running', 'running'),
      counted('Queued', 'queued'),
      counted('Succeeded', 'succeeded'),
      counted('Failed', 'failed'),
      counted('Cancelled', 'cancelled'),
      ['', 'actions', (batch) => [
        batch.failed > 0 && bulkButton('retry', { batch: batch.name, state: 'failed' }, 'Retry failed'),
        batch.unfinished > 0 && bulkButton('cancel', { batch: batch.name }, 'Cancel'),
      ]],
    ], 'There is no batch. A map makes one, as does a submit with --batch.')),
  ];
}

/** @type {import('./widgets.js').Page} */
export async function schedules() {
  return [
    card('Schedules', null, table((await call('schedules')).schedules, (schedule) => schedule.name, [
      ['Schedule', '', (schedule) => schedule.name],
      ['When', '', (schedule) => [h('code', {}, schedule.cron), ` ${schedule.timezone}`]],
      ['Handler', '', ({ handler }) => h('a', { href: address('jobs', { handler }) }, handler)],
      ['Next run', '', (schedule) => format.moment(schedule.next_run)],
      ['Last run', '', (schedule) => format.relative(schedule.last_run)],
      ['Last job', '', (schedule) => schedule.last_job && jobLink(schedule.last_job)],
      ['Skipped', 'long warning', (schedule) => schedule.skipped],
    ], 'The config has no schedule.')),
  ];
}
