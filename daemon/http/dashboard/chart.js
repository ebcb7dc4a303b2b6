import { h } from './dom.js';
import { card } from './widgets.js';

/** @typedef {{name: string, colour: string, values: (number | null)[]}} Series */

/** The least of 1, 2, 5, 10, 20... that is not below it. @type {(value: number) => number} */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 5].find((step) => step * power >= value) ?? 10);
}

/**
 * A value for each second. Seconds with none are skipped.
 * @type {(title: string, series: Series[], format: (value: number) => string) => import('./dom.js').Item}
 */
export function chart(title, series, format) {
  const width = series[0].values.length - 1;
  const peak = Math.max(...series.flatMap(({ values }) => values.map(Number)));
  const top = roundUp(peak || 1);
  const paths = series.flatMap(({ colour, values }) => {
    const points = values.flatMap((value, x) => (value === null ? [] : [[x, 99 - (value / top) * 98]]));
    if (!values.some(Boolean)) return [];
    const line = `M${points[0]}L${points.join('L')}`;
    const area = `${line}V100H${points[0][0]}Z`;
    return [h('path', { class: `${colour} line area`, d: area }), h('path', { class: `${colour} line`, d: line })];
  });
  const legend = series.map(({ name, colour, values }) => {
    const latest = values.findLast((value) => value !== null);
    return h('span', { class: `${colour} line` }, `${name} ${latest === undefined ? '–' : format(Number(latest))}`);
  });
  const picture = { viewBox: `0 0 ${width} 100`, preserveAspectRatio: 'none', role: 'img', 'aria-label': `${title}, at most ${format(peak)}` };
  const axis = h('small', {}, h('span', {}, `${Math.round(width / 60)} min ago`), h('span', {}, 'now'));
  return card(title, null, h('div', { class: 'chart' }, h('small', {}, h('span', {}, format(top)), legend), h('svg', picture, paths), axis));
}
