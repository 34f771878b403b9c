// The view from above.

import { axisOf, drawAxes, fitAxes } from "./axes.js";
import { drawBands } from "./contours.js";
import { drawRunLine } from "./drawing.js";

/** The width over the height of the axes in a frame, if their labels are short. */
export const flatAspect = ({ right, top, bottom }) => Math.max(right - 52, 1) / Math.max(bottom - top - 22, 1);

/** Draws the ground within `frame`, and gives the view that map.js describes. */
export function flatView(context, frame, { window, ground, palette, theme }) {
  const x = axisOf("x", window[0], frame.right / 70);
  const y = axisOf("y", window[1], (frame.bottom - frame.top) / 45);
  const box = fitAxes(context, { ...frame, right: frame.right - 8 }, x, y, true);
  const [width, height] = [box.right - box.left, box.bottom - box.top];
  drawBands(context, box, ground, palette);
  drawAxes(context, box, theme, x, y);
  return {
    box,
    axes: { box, x, y },
    place: (u, v) => [box.left + u * width, box.bottom - v * height, true],
    sharesAt: (px, py) => [(px - box.left) / width, (box.bottom - py) / height],
    drawPath(onto, us, vs, playhead, style) {
      for (let i = 0; i < us.length; i++) {
        us[i] = box.left + us[i] * width;
        vs[i] = box.bottom - vs[i] * height;
      }
      drawRunLine(onto, box, us, vs, playhead, style);
    },
  };
}
