import { call, Refusal, takeToken } from './api.js';
import { batches, schedules } from './catalogues.js';
import { draw } from './dom.js';
import { job } from './job.js';
import { jobs } from './jobs.js';
import { overview } from './overview.js';

const pages = new Map(Object.entries({ '': overview, jobs, job, batches, schedules }));
/** @type {(selector: string) => HTMLElement} */
const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
const main = find('main');

let latest = 0;
let timer = 0;
let toastTimer = 0;
let shownHash = '';
/** While a button is held, rows must not move away from under the pointer. */
let isPressed = false;

/** @type {(status: any) => string[]} */
function problemsOf(status) {
  const ofPools = Object.entries(status.pools).map(([name, { problem, notice }]) => (problem ?? notice) && `${name}: ${problem ?? notice}`);
  return [status.problem, ...ofPools].filter(Boolean);
}

async function refresh() {
  clearTimeout(timer);
  takeToken();
  const turn = ++latest;
  const began = performance.now();
  const hash = location.hash;
  const [, name = '', query] = /^#\/(\w*)\??(.*)$/.exec(hash) ?? [];
  /** @type {import('./dom.js').Item[] | undefined} */
  let items;
  let problems;
  try {
    const status = await call('status');
    find('#daemon').textContent = `${status.version} · ${status.state} · pid ${status.pid}`;
    problems = problemsOf(status);
    items = await (pages.get(name) ?? overview)(new URLSearchParams(query), status);
  } catch (failure) {
    if (failure instanceof Refusal || hash !== shownHash) items = [];
    problems = [failure instanceof Refusal ? failure.message : "The daemon does not answer. If it has been restarted, 'poolctl dashboard' prints a new link."];
  }
  if (turn !== latest) return;

  find('#problem').hidden = problems.length === 0;
  draw(find('#problem'), [problems.join('\n')]);
  if (items && !isPressed) draw(main, items);
  for (const link of document.querySelectorAll('nav a')) link.ariaCurrent = link.getAttribute('href') === `#/${name === 'job' ? 'jobs' : name}` ? 'page' : null;
  if (hash !== shownHash && document.activeElement === document.body) main.focus({ preventScroll: true });
  shownHash = hash;
  // A page that costs the daemon much is asked for less often.
  if (!document.hidden) timer = setTimeout(refresh, Math.max(1000, 4 * (performance.now() - began)));
}

addEventListener('acted', (event) => {
  find('#toast').textContent = /** @type {CustomEvent} */ (event).detail;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (find('#toast').textContent = ''), 6000);
  refresh();
});
addEventListener('pointerdown', ({ target }) => (isPressed = target instanceof Element && target.matches('a, button')));
for (const ending of ['pointerup', 'pointercancel', 'contextmenu', 'blur']) addEventListener(ending, () => (isPressed = false));
addEventListener('hashchange', refresh);
document.addEventListener('visibilitychange', refresh);
refresh();
