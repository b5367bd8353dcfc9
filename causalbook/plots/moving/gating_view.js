// The controls and the pictures of the learner in gating_model.js.

// These were set by eye, for a run of some thirteen seconds.
const STEPS = 160000;
const STEPS_A_SECOND = 12000;
const RECORD_EVERY = 500; // steps between two points of a curve
const SHOW_EVERY = 3000; // steps between two examples of the strip
const STRIP = 12; // examples
const LONGEST_FRAME = 100; // milliseconds; after a longer gap, the run goes on and does not jump
const MEAN_LATENT = 0.85; // that of the paper's two values

const NAMES = [..."0123456789", "red", "green"];
const COLOURS = [...Array(DIGITS).fill(GREY), RED, GREEN];
const LEFT = 34; // the margins of a plot
const RIGHT = WIDTH - 36;

/** One learner on one stream, with the curves that are drawn of it. */
class Run {
  history = [];
  strip = [];

  constructor(settings, seed) {
    const random = randomNumbers(seed);
    this.settings = settings;
    this.examples = drawExamples(STEPS, settings, random);
    if (settings.shuffled) shuffle(this.examples, random);
    const unseenWorld = { ...settings, latents: [UNSEEN_LATENT] };
    const unseen = drawExamples(STRIP * SHOW_EVERY, unseenWorld, random);
    this.unseen = unseen.filter((_, step) => step % SHOW_EVERY === 0);
    this.learner = new Learner(settings.gates);
  }

  get isOver() {
    return this.learner.step === STEPS;
  }

  advance(steps) {
    const learner = this.learner;
    for (const example of this.examples.slice(learner.step, learner.step + steps)) {
      if (learner.step % SHOW_EVERY === 0) {
        const guessed = { ...example, guess: learner.predict(example) };
        this.strip = [...this.strip, guessed].slice(-STRIP);
      }
      learner.learn(example);
      if (learner.step % RECORD_EVERY === 0) {
        const stretch = this.examples.slice(learner.step - RECORD_EVERY, learner.step);
        const latent = sum(stretch.map((each) => each.latent)) / RECORD_EVERY;
        const weights = NAMES.map((_, i) => learner.effect(i));
        this.history.push({ step: learner.step, latent, weights });
      }
    }
  }

  accuracies() {
    const at = (latent) => accuracy(this.learner, latent, this.settings.noise);
    return { seen: at(MEAN_LATENT), unseen: at(UNSEEN_LATENT) };
  }
}

function drawStrip(run, isUnseen) {
  const guessed = (example) => ({ ...example, guess: run.learner.predict(example) });
  const examples = isUnseen ? run.unseen.map(guessed) : run.strip;
  const columns = examples.map(({ digit, colour, label, guess }, k) => {
    const x = 56 + 23 * k;
    const corner = COLOURS[colour] === RED ? 10 : 0; // a shape too, for readers without colour
    return [
      `<rect x="${x - 10}" y="20" width="20" height="20" rx="${corner}" style="fill:${
        COLOURS[colour]
      }"/>`,
      text(x, 34, digit, "middle", 'fill="white" font-weight="bold"'),
      text(x, 56, label, "middle"),
      text(x, 72, guess === label ? "✓" : "✗", "middle"),
    ];
  });
  const names = [text(0, 34, "input"), text(0, 56, "label"), text(0, 72, "right?")];
  const title = `From the ${isUnseen ? "unseen" : "seen"} world (● red, ■ green)`;
  return panel(title, 80, [names, columns]);
}

function drawAccuracies(run, isUnseen) {
  const x = scale(0, 100, 50, RIGHT);
  const bars = Object.entries(run.accuracies()).map(([world, percent], k) => {
    const y = 22 + 26 * k;
    const isHere = (world === "unseen") === isUnseen;
    return [
      text(0, y + 14, world, "start", isHere ? 'font-weight="bold"' : ""),
      box(x(0), y, x(100) - x(0), 20, GREY, 0.2),
      box(x(0), y, x(percent) - x(0), 20, BLUE, isHere ? 1 : 0.5),
      text(WIDTH, y + 14, `${percent.toFixed(0)}%`, "end"),
    ];
  });
  return panel("Accuracy", 80, bars);
}

function drawCourses({ history }) {
  const x = scale(0, STEPS, LEFT, RIGHT);
  const latentY = scale(0.7, 1, 70, 20);
  const sizes = history.flatMap((at) => at.weights.map(Math.abs));
  const largest = Math.max(2.5, ...sizes); // most runs stay within the first, so the axis holds still
  const weightY = scale(-largest, largest, 236, 96);
  const curves = NAMES.map((name, i) => {
    const points = history.map((at) => [x(at.step), weightY(at.weights[i])]);
    if (i < DIGITS) return line(points, GREY, 0.6);
    const side = name === "green" ? -2 : 10; // so that two shut weights' names do not meet
    const [endX, endY] = points.at(-1) ?? [LEFT, weightY(0)];
    return [line(points, COLOURS[i], 2), text(endX + 3, endY + side, name)];
  });
  return panel(`The latent (mean of each ${RECORD_EVERY} steps)`, 270, [
    [0.8, 0.9].map((tick) => text(LEFT - 5, latentY(tick) + 4, tick, "end")),
    line(history.map((at) => [x(at.step), latentY(at.latent)]), INK, 1.5),
    text(0, 90, "The weights (digits in grey)", "start", 'font-weight="bold"'),
    [-2, -1, 0, 1, 2].map((tick) => text(LEFT - 5, weightY(tick) + 4, tick, "end")),
    line([[LEFT, 96], [LEFT, 236], [RIGHT, 236]], INK),
    curves,
    [0, 50000, 100000, 150000].map((at) => text(x(at), 250, at.toLocaleString("en"), "middle")),
    text(x(STEPS / 2), 266, "step", "middle"),
  ]);
}

function drawEvidence({ learner }) {
  const logY = scale(Math.log10(0.3), Math.log10(200), 236, 30);
  const y = (ratio) => logY(Math.log10(ratio));
  const bars = NAMES.map((name, i) => {
    const width = i < DIGITS ? 21 : 37; // a colour's name needs more room
    const left = LEFT + 21 * Math.min(i, DIGITS) + 37 * Math.max(i - DIGITS, 0);
    const middle = left + width / 2;
    const labels = [text(middle, 250, name, "middle")];
    if (!learner.gates[i]) labels.push(text(middle, 266, "shut", "middle", 'font-weight="bold"'));
    if (!learner.evidence[i]) return labels;
    const { ratio, threshold } = learner.evidence[i];
    const top = Math.min(y(ratio), y(threshold));
    return [
      labels,
      box(left + 3, y(ratio), width - 6, 236 - y(ratio), COLOURS[i]),
      line([[left + 1, y(threshold)], [left + width - 1, y(threshold)]], INK, 2),
      i < DIGITS ? "" : text(middle, top - 5, ratio.toFixed(1), "middle"),
    ];
  });
  return panel("Each weight's v / v_iid, on a log scale", 270, [
    [1, 10, 100].map((tick) => text(LEFT - 5, y(tick) + 4, tick, "end")),
    line([[LEFT, 24], [LEFT, 236], [WIDTH, 236]], INK),
    bars,
    line([[LEFT, y(1)], [WIDTH, y(1)]], INK, 1, "4 3"),
    line([[46, 32], [66, 32]], INK, 2),
    text(72, 36, "threshold for the gate"),
    line([[46, 48], [66, 48]], INK, 1, "4 3"),
    text(72, 52, "v = v_iid, as in a random order"),
  ]);
}

function describe(run, isUnseen) {
  const { shutAt, hasGates } = run.learner;
  const shut = NAMES.filter((_, i) => shutAt[i]);
  let gates = hasGates ? "No gate has shut." : "The gates are off.";
  if (shut.length) {
    gates = `Shut by step ${Math.max(...shutAt).toLocaleString("en")}: ${shut.join(", ")}.`;
  }
  const { seen, unseen } = run.accuracies();
  if (isUnseen) {
    return `${gates} Learning has stopped, and the model scores ${unseen.toFixed(0)}% here.`;
  }
  if (!run.isOver) return gates;
  return `${gates} The run ends at ${seen.toFixed(0)}% seen and ${unseen.toFixed(0)}% unseen.`;
}

// deno-lint-ignore no-unused-vars
class Figure extends HTMLElement {
  #seed = 1;
  #frame = null; // the next one, while the figure plays

  connectedCallback() {
    if (this.run) return; // JupyterLab takes an output off the page as it scrolls, and puts it back
    const form = this.querySelector("form");
    this.controls = form.elements;
    form.addEventListener("input", () => this.#showSettings());
    form.addEventListener("change", (event) => {
      if (event.target === this.controls.unseen) this.#pause();
      else this.#restart();
    });
    this.controls.play.addEventListener("click", () => this.#pressPlay());
    this.controls.defaults.addEventListener("click", () => {
      form.reset();
      this.#restart();
    });

    // A finished run is the still picture, for print and for readers who ask for no motion.
    this.run = new Run(this.#showSettings(), this.#seed);
    this.#finish();
    addEventListener("beforeprint", () => this.#finish());
    const watcher = new IntersectionObserver((entries) => {
      if (!entries.some((entry) => entry.isIntersecting)) return;
      watcher.disconnect();
      if (!matchMedia("print, (prefers-reduced-motion)").matches) this.#restart();
    });
    watcher.observe(this.querySelector(".pair"));
  }

  /** Write each slider's value beside it, and return all the settings. */
  #showSettings() {
    const { swing, stay, noise, gates, shuffled } = this.controls;
    const settings = {
      latents: [MEAN_LATENT - swing.valueAsNumber / 2, MEAN_LATENT + swing.valueAsNumber / 2],
      stay: 10 ** stay.valueAsNumber,
      noise: noise.valueAsNumber,
      gates: gates.checked,
      shuffled: shuffled.checked,
    };
    showValue(swing, settings.latents.map((latent) => latent.toFixed(2)).join(" to "));
    showValue(stay, settings.stay.toLocaleString("en"));
    showValue(noise, `${Math.round(100 * settings.noise)}%`);
    return settings;
  }

  #restart() {
    this.run = new Run(this.#showSettings(), this.#seed);
    this.#play();
  }

  #pressPlay() {
    if (this.#frame) {
      this.#pause();
    } else if (this.run.isOver) {
      this.#seed += 1;
      this.#restart();
    } else {
      this.#play();
    }
  }

  #play() {
    cancelAnimationFrame(this.#frame);
    this.controls.unseen.checked = false;
    let before = performance.now();
    const next = () => {
      const now = performance.now();
      this.run.advance(Math.ceil(Math.min(now - before, LONGEST_FRAME) * STEPS_A_SECOND / 1000));
      before = now;
      this.#frame = this.run.isOver ? null : requestAnimationFrame(next);
      this.#draw();
    };
    next();
  }

  #pause() {
    cancelAnimationFrame(this.#frame);
    this.#frame = null;
    this.#draw();
  }

  #finish() {
    this.run.advance(STEPS);
    this.#pause();
  }

  #draw() {
    const isUnseen = this.controls.unseen.checked;
    const pictures = [drawStrip, drawAccuracies, drawCourses, drawEvidence];
    this.querySelector(".pair").innerHTML = pictures.map((draw) => draw(this.run, isUnseen)).join(
      "",
    );
    say(this.querySelector("[role=status]"), describe(this.run, isUnseen));
    const whenStill = this.run.isOver ? "New run" : "Play";
    say(this.controls.play, this.#frame ? "Pause" : whenStill);
  }
}
