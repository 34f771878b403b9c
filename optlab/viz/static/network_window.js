// The square of the plane that a network's pictures show.

const USUAL_SQUARE = { left: -3.2, top: 3.2, side: 6.4 };

const holds = ({ left, top, side }, points) =>
  points.every(([x, y]) => x >= left && x <= left + side && y <= top && y >= top - side);

function squareAround(points) {
  const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
  const [left, right, bottom, top] = [xs, ys].flatMap((each) => [Math.min(...each), Math.max(...each)]);
  const side = 1.1 * Math.max(right - left, top - bottom) || USUAL_SQUARE.side;
  return { left: (left + right - side) / 2, top: (bottom + top + side) / 2, side };
}

/** It suits the points that the figure was `given`, so that it keeps still while a reader draws others. */
export function windowFor(points, given) {
  const fitted = given ? squareAround(given) : USUAL_SQUARE;
  const isUsual = !given || (holds(USUAL_SQUARE, given) && fitted.side > USUAL_SQUARE.side / 2);
  const square = isUsual ? USUAL_SQUARE : fitted;
  return holds(square, points) ? square : squareAround(points);
}
