const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

/** @type {(value: number) => string} */
export const count = (value) => value.toLocaleString('en');

/** @type {(value: number) => string} */
export const brief = (value) => compact.format(value < 1 ? Math.round(value * 100) / 100 : value);

/** @type {(seconds: number | null) => string} */
export function span(seconds) {
  if (seconds === null) return '–';
  if (seconds < 1) return `${brief(Math.max(seconds, 0) * 1000)} ms`;
  if (seconds < 60) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  const [size, unit, smallSize, smallUnit] = seconds < 3600 ? [60, 'm', 1, 's'] : seconds < 86400 ? [3600, 'h', 60, 'm'] : [86400, 'd', 3600, 'h'];
  return `${Math.floor(seconds / size)}${unit} ${Math.floor((seconds % size) / smallSize)}${smallUnit}`;
}

/** @type {(time: string | null) => string} */
export function relative(time) {
  if (!time) return '–';
  const ahead = (Date.parse(time) - Date.now()) / 1000;
  return Math.abs(ahead) < 1 ? 'now' : ahead > 0 ? `in ${span(ahead)}` : `${span(-ahead)} ago`;
}

/** @type {(time: string | null) => string} */
export const moment = (time) => (time ? `${new Date(time).toLocaleString()} (${relative(time)})` : '');

/** Of a job or an attempt; so far, if it is running. @type {(job: any) => string} */
export function runTime({ started_at: started, finished_at: finished }) {
  return span(started ? ((finished ? Date.parse(finished) : Date.now()) - Date.parse(started)) / 1000 : null);
}

/** @type {(job: any) => string} */
export function reason(job) {
  return job.reason === 'exit' ? `exit ${job.exit_code}` : job.reason === 'signal' ? `signal ${job.signal}` : job.reason ?? '';
}

/** @type {(job: any) => string} */
export function args(job) {
  if (job.args_start) return `${job.args_start}…`;
  if (job.handler !== 'exec') return job.args === null ? '' : JSON.stringify(job.args);
  /** @type {(word: unknown) => string} */
  const quoted = (word) => (typeof word === 'string' && /^[\w@%+=:,./-]+$/.test(word) ? word : JSON.stringify(word));
  return job.args?.argv?.map(quoted).join(' ') ?? '';
}
