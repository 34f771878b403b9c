// What test_book.py asks of a page. It is one call, since a round trip for each slider is slow.
async () => {
  await window.MathJax?.startup.promise;
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const [figures, networks] = [all(".optlab:not(.optlab-bar, .optlab-network)"), all(".optlab-network")];
  /** Playwright sets no limit on this call, so a wait with none could hold up all the tests. */
  async function until(holds, what) {
    for (const began = performance.now(); !holds(); await new Promise(requestAnimationFrame)) {
      if (performance.now() - began > 60_000) throw new Error(`Gave up waiting for ${what}.`);
    }
  }
  const isDrawn = (figure) => figure.querySelector(".optlab-panels :is(canvas, table), .optlab-notes p");
  await until(() => figures.every(isDrawn), "the figures");
  for (const _ of [0, 1]) await new Promise(requestAnimationFrame);
  const faults = [];
  const article = document.querySelector("article, main");

  // The text
  for (const solution of all("details", article)) {
    if (solution.open) faults.push("a solution starts unfolded");
    if (solution.children.length < 2) faults.push("a fold is empty");
    solution.open = true;
  }
  for (const maths of all(".math", article)) {
    const isSet = maths.querySelector("mjx-container") && !maths.querySelector("mjx-merror, [mathcolor=red]");
    if (!isSet) faults.push(`maths is not typeset: ${maths.textContent}`);
  }
  const prose = article.cloneNode(true);
  for (const node of all("pre, code, script, style, .math, .optlab, .sig", prose)) node.remove();
  const markup = /\$|\\[a-zA-Z([]|`|\*\*\w|\]\(|\|\s*---|\{[a-z:]+\}/g;
  for (const { index } of prose.textContent.matchAll(markup)) {
    faults.push(`raw markup: ${prose.textContent.slice(Math.max(0, index - 30), index + 30)}`);
  }
  for (const output of all(".cell_output :is(.stderr, .traceback, pre)", article)) {
    const isNoise = !output.matches("pre") || /\d%\||Warning:| at 0x|<Figure size/.test(output.textContent);
    if (isNoise) faults.push(`noise: ${output.textContent.slice(0, 80)}`);
  }

  // Whatever is wider than the screen must scroll by itself. The theme would cut it off.
  const width = document.documentElement.clientWidth;
  const scrolls = (node) =>
    node !== article && (/auto|scroll/.test(getComputedStyle(node).overflowX) || scrolls(node.parentElement));
  for (const node of all("table, pre, img, canvas, mjx-math, code, h1, h2, h3, dt", article)) {
    if (node.getBoundingClientRect().right > width + 1 && !scrolls(node.parentElement)) {
      faults.push(`too wide: ${node.tagName} ${node.textContent.slice(0, 60)}`);
    }
  }
  if (document.documentElement.scrollWidth > width) faults.push("the page scrolls sideways");

  // A network is trained by workers, and only on the screen. Its other controls have tests of their own.
  let moved = 0;
  for (const network of networks) {
    network.scrollIntoView({ behavior: "instant" });
    const [playhead, runs] = [network.querySelector("[aria-label='step shown']"), all(".optlab-run", network)];
    await until(() => runs.every((run) => run.dataset.step === "0"), "a network's first picture");
    put(playhead, Math.ceil(playhead.max / 100));
    const isSettled = (run) => +run.dataset.step > 0 || run.querySelector(".optlab-fault");
    await until(() => runs.every(isSettled), "a network's first steps");
    faults.push(...all(".optlab-run .optlab-fault", network).map((node) => `a network ${node.textContent}`));
    moved++;
  }

  // The controls. Frames are drawn on demand from here, with no wait for the screen.
  const [frames, onScreen] = [[], requestAnimationFrame.bind(window)];
  window.requestAnimationFrame = (draw) => frames.push(draw);
  // A figure that has already asked the screen for a frame asks for no other until it has had it.
  await new Promise(onScreen);
  function picture(figure) {
    for (const draw of frames.splice(0)) draw();
    let hash = 0;
    for (const canvas of all(".optlab-panels canvas", figure)) {
      const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
      const pixels = new Int32Array(data.buffer);
      for (let i = 0; i < pixels.length; i++) hash = (Math.imul(hash, 31) + pixels[i]) | 0;
    }
    return [hash, ...all(".optlab-table, .optlab-notes", figure).map((node) => node.textContent)].join();
  }

  function put(input, value) {
    input[input.type === "checkbox" ? "checked" : "value"] = value;
    input.dispatchEvent(new Event(input.type === "range" ? "input" : "change"));
  }

  /** Whether `test` holds at some other position of a control, which is then put back. */
  function atSomePosition(input, test) {
    const isSwitch = input.type === "checkbox";
    const along = (share) => String(Math.round(+input.min + share * (input.max - input.min)));
    const positions = isSwitch
      ? [!input.checked]
      : input.options
        ? [...input.options].map((o) => o.value)
        : [0, 1, 0.5].map(along);
    // A slider's value may lie between two notches. Its box has it exactly.
    const keeper = input.closest(".optlab-slider")?.querySelector("input[type=text]") ?? input;
    const [notch, kept] = [input.value, isSwitch ? input.checked : keeper.value];
    const found = positions.some((position) => {
      if (position === notch) return false;
      put(input, position);
      return test();
    });
    put(keeper, kept);
    return found;
  }

  for (const figure of figures) {
    // The explorer's menu of landscapes is the same in every figure, and has a test of its own.
    const isMenu = (input) => input.closest(".optlab-ground");
    const controls = all("input[type=range], input[type=checkbox], select", figure).filter((input) => !isMenu(input));
    // A slider that its figure hides, because the program never reads it, promises nothing.
    const isShown = (input) => !input.closest("[hidden]");
    function matters(input) {
      const before = picture(figure);
      return isShown(input) && atSomePosition(input, () => picture(figure) !== before);
    }
    const promised = controls.filter(isShown);
    if (!promised.length) faults.push("a figure has no control");
    for (const input of promised) {
      // A setting may act only together with another, as a cap does once it is reached.
      const others = controls.filter((other) => other !== input && isShown(other));
      if (matters(input) || others.some((other) => atSomePosition(other, () => matters(input)))) moved++;
      else faults.push(`changes nothing: ${input.getAttribute("aria-label") ?? input.parentElement.textContent}`);
    }
  }
  window.requestAnimationFrame = onScreen;
  for (const draw of frames) draw();
  if (all(".optlab-tall", article).length) faults.push("a figure is taller than the screen");
  const frozen = all(".optlab-fixed, .optlab-note[role=note]:not(:empty)", article);
  faults.push(...frozen.map((node) => `needs a kernel: ${node.textContent}`));
  return { faults, figures: figures.length + networks.length, moved };
};
