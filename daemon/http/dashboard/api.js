/** A refusal from the daemon, as against a failure to reach it. */
export class Refusal extends Error {}

/** Moves a token out of the address, so that it is in no bookmark or screenshot. */
export function takeToken() {
  const token = /^#token=(\w+)$/.exec(location.hash)?.[1];
  if (!token) return;
  localStorage.setItem('token', token);
  history.replaceState(null, '', '#/');
}

/**
 * Keeps the text of a number that a double would change, for JSON.stringify to write back.
 * @param {string} _name @param {unknown} value @param {{source: string}} [context]
 */
function keepDigits(_name, value, context) {
  const isChanged = typeof value === 'number' && context && String(value) !== context.source;
  return isChanged ? /** @type {any} */ (JSON).rawJSON(context.source) : value;
}

/** Calls a method of the protocol. @type {(method: string, params?: object) => Promise<any>} */
export async function call(method, params = {}) {
  const response = await fetch(`api/${method}`, {
    method: 'POST',
    headers: { Authorization: `Bearer ${localStorage.getItem('token')}`, 'Content-Type': 'application/json' },
    body: JSON.stringify(params),
    signal: AbortSignal.timeout(30_000),
  });
  const text = await response.text();
  if (!response.ok) throw new Refusal(text);
  const { result, error } = JSON.parse(text);
  if (error) throw new Refusal(error.message);
  if (method === 'get' || method === 'list') {
    const exact = JSON.parse(text, keepDigits).result;
    (result.jobs ?? [result]).forEach((/** @type {object} */ job, /** @type {number} */ index) => {
      const source = exact.jobs?.[index] ?? exact;
      Object.assign(job, { args: source.args, result: source.result });
    });
  }
  return result;
}
