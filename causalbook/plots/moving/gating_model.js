// Online Colored MNIST with one-hot features, and OnlineLearner("simple") with its defaults.
// The constants are those of causalbook.worlds.mdp and causalbook.selection, which give the reasons.
// deno-lint-ignore-file no-unused-vars

const DIGITS = 10;
const FEATURES = 12; // the digits, then red and green
const BIAS = FEATURES; // its place among the weights
const ADVANCE = [0.65, 0.8, 0.9, 0.95, 0.98]; // chances that the digit goes up by at most 0, 1, ...
const UNSEEN_LATENT = 0.1;

const LEARNING_RATE = 1e-3;
const L1 = 1e-4;
const AVERAGE_EVERY = 256;
const AVERAGE_SPEED = 4;

const WARM_UP = 8192;
const GROUP = 8;
const BIAS_RATE = 0.02;
const SHORTEST_BLOCK = 128;
const LONGEST_BLOCK = 8192;
const GROWTH = 4;
const BLOCKS_A_LOOK = 16;
const BLOCKS_A_COPY = 128;
const LEVEL = 1e-5;
const LEAST_RATIO = 1.5;

const sigmoid = (z) => 1 / (1 + Math.exp(-z));
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const zeros = (length) => new Float64Array(length);

/** A seeded stand-in for Math.random: the generator of Park and Miller, with its later multiplier. */
function randomNumbers(seed) {
  const modulus = 2 ** 31 - 1;
  let state = 1 + (seed * 1000003) % (modulus - 1);
  return () => {
    state = (state * 48271) % modulus;
    return state / modulus;
  };
}

/** Examples of the world. `digit` and `colour` are the numbers of the two features that are on. */
function drawExamples(length, { latents, stay, noise }, random) {
  let digit = 0;
  let regime = 0;
  return Array.from({ length }, () => {
    const uniform = random();
    digit = (digit + ADVANCE.filter((chance) => uniform >= chance).length) % DIGITS;
    if (random() < 1 / stay) regime = (regime + 1) % latents.length;
    const isFlipped = random() < noise;
    const label = Number(digit >= DIGITS / 2 !== isFlipped);
    const green = random() < latents[regime] ? label : 1 - label;
    return { digit, colour: DIGITS + green, label, latent: latents[regime] };
  });
}

/** Fisher and Yates's shuffle, in place. */
function shuffle(examples, random) {
  for (let last = examples.length - 1; last > 0; last--) {
    const other = Math.floor(random() * (last + 1));
    [examples[last], examples[other]] = [examples[other], examples[last]];
  }
}

/** Percent right, as an exact sum over the forty cases of digit, label and colour. */
function accuracy(learner, latent, noise) {
  let right = 0;
  for (let digit = 0; digit < DIGITS; digit++) {
    const usual = Number(digit >= DIGITS / 2);
    for (const [label, chance] of [[usual, 1 - noise], [1 - usual, noise]]) {
      for (const [green, given] of [[label, latent], [1 - label, 1 - latent]]) {
        if (learner.predict({ digit, colour: DIGITS + green }) === label) right += chance * given;
      }
    }
  }
  return 100 * right / DIGITS;
}

/** The ratio that a χ² variable over its degrees of freedom passes with the chance `tail`. */
function chanceRatio(freedom, tail) {
  // The midpoint rule on the density of the ratio r, ∝ r^(freedom/2 − 1) exp(−r freedom/2).
  const step = 0.002;
  const largest = 20; // beyond the answer for three degrees of freedom or more
  const ratios = Array.from({ length: largest / step }, (_, k) => (k + 0.5) * step);
  const density = ratios.map((r) => Math.exp(freedom / 2 * (Math.log(r) - r + 1)) / r);
  let left = tail * sum(density);
  let k = ratios.length - 1;
  while (left > density[k]) {
    left -= density[k];
    k -= 1;
  }
  return (k + 1 - left / density[k]) * step;
}

/** The simple rule's evidence on the feature i, from each block's Σq, Σq² and Σh. */
function evidence(blocks, i) {
  const pulls = blocks.map((block) => block.pull[i]);
  const squares = blocks.map((block) => block.squares[i]);
  const curvatures = blocks.map((block) => block.curvature[i]);
  const shares = curvatures.map((curvature) => curvature / sum(curvatures));
  const moves = pulls.map((pull, k) => pull - shares[k] * sum(pulls));
  const noise = sum(squares.map((square, k) => (1 - shares[k]) * square));
  const freedom = sum(squares) ** 2 / sum(squares.map((square) => square ** 2)) - 1;
  return {
    ratio: sum(moves.map((move) => move ** 2)) / noise, // v / v_iid
    threshold: Math.max(LEAST_RATIO, chanceRatio(freedom, LEVEL / FEATURES)),
  };
}

/** A copy of the weights that does not learn, but for its bias, and adds up the pulls on them. */
class FrozenCopy {
  blocks = [];
  #rows = 0;
  #group = [];

  constructor(weights, blockRows) {
    this.weights = weights;
    this.blockRows = blockRows;
  }

  /** Take one example, and say whether it has completed a block. */
  observe(example) {
    if (this.#rows % this.blockRows === 0) {
      const [pull, squares, curvature, count] = [0, 0, 0, 0].map(() => zeros(FEATURES));
      this.blocks.push({ pull, squares, curvature, count });
    }
    this.#group.push(example);
    this.#rows += 1;
    if (this.#group.length === GROUP) this.#closeGroup(this.blocks.at(-1));
    return this.#rows % this.blockRows === 0;
  }

  /** q = Σ (p − y)(x − x̄) and h = mean p (1 − p) · Σ (x − x̄)², over the group. */
  #closeGroup(block) {
    const count = new Array(FEATURES).fill(0);
    const errorWhenOn = new Array(FEATURES).fill(0);
    let errors = 0;
    let curvature = 0;
    for (const { digit, colour, label } of this.#group) {
      const p = sigmoid(this.weights[BIAS] + this.weights[digit] + this.weights[colour]);
      errors += p - label;
      curvature += p * (1 - p);
      for (const i of [digit, colour]) {
        count[i] += 1;
        errorWhenOn[i] += p - label;
      }
    }
    for (let i = 0; i < FEATURES; i++) {
      const mean = count[i] / GROUP;
      const q = errorWhenOn[i] - errors * mean;
      block.pull[i] += q;
      block.squares[i] += q * q;
      block.curvature[i] += curvature * mean * (1 - mean);
      block.count[i] += count[i];
    }
    this.weights[BIAS] -= BIAS_RATE * errors;
    this.#group = [];
  }
}

/** Logistic regression by Adam. It always gathers evidence, and acts on it if it `hasGates`. */
class Learner {
  step = 0;
  weights = zeros(FEATURES + 1);
  gates = zeros(FEATURES + 1).fill(1);
  evidence = new Array(FEATURES).fill(null);
  shutAt = new Array(FEATURES).fill(null);
  #first = zeros(FEATURES + 1); // Adam's running means of the gradient and of its square
  #second = zeros(FEATURES + 1);
  #average = zeros(FEATURES + 1); // of the weights
  #copy = null;

  constructor(hasGates) {
    this.hasGates = hasGates;
  }

  /** A feature's weight times its gate, which is what it adds to the log-odds. */
  effect(i) {
    return this.weights[i] * this.gates[i];
  }

  score({ digit, colour }) {
    return this.effect(BIAS) + this.effect(digit) + this.effect(colour);
  }

  predict(example) {
    return Number(this.score(example) > 0);
  }

  learn(example) {
    this.step += 1;
    this.#adamStep(example);
    if (this.step % AVERAGE_EVERY === 0) this.#updateAverage();
    if (this.#copy?.observe(example)) {
      if (this.#copy.blocks.length % BLOCKS_A_LOOK === 0) this.#look();
      if (this.#copy.blocks.length === BLOCKS_A_COPY) {
        this.#freezeACopy(Math.min(GROWTH * this.#copy.blockRows, LONGEST_BLOCK));
      }
    }
    if (this.step === WARM_UP) this.#freezeACopy(SHORTEST_BLOCK);
  }

  #adamStep(example) {
    const error = sigmoid(this.score(example)) - example.label;
    const firstCorrection = 1 - 0.9 ** this.step;
    const secondCorrection = 1 - 0.999 ** this.step;
    for (let i = 0; i <= BIAS; i++) {
      const isOn = i === example.digit || i === example.colour || i === BIAS;
      let gradient = isOn ? error * this.gates[i] : 0;
      if (i !== BIAS) gradient += L1 * Math.sign(this.weights[i]);
      this.#first[i] = 0.9 * this.#first[i] + 0.1 * gradient;
      this.#second[i] = 0.999 * this.#second[i] + 0.001 * gradient * gradient;
      const size = Math.sqrt(this.#second[i] / secondCorrection) + 1e-8;
      this.weights[i] -= LEARNING_RATE * this.#first[i] / firstCorrection / size;
    }
  }

  #updateAverage() {
    const rate = AVERAGE_SPEED / (this.step / AVERAGE_EVERY + AVERAGE_SPEED - 1);
    this.weights.forEach((weight, i) => this.#average[i] += rate * (weight - this.#average[i]));
  }

  #freezeACopy(blockRows) {
    const weights = this.#average.map((weight, i) => weight * this.gates[i]);
    weights[BIAS] = this.weights[BIAS];
    this.#copy = new FrozenCopy(weights, blockRows);
  }

  /** Shut each feature whose v / v_iid is over its threshold. The bias takes over its mean effect. */
  #look() {
    const { blocks, blockRows } = this.#copy;
    for (let i = 0; i < FEATURES; i++) {
      if (!this.gates[i]) continue;
      const found = evidence(blocks, i);
      this.evidence[i] = found;
      if (this.hasGates && found.ratio > found.threshold) {
        const howOftenOn = sum(blocks.map((block) => block.count[i])) / (blocks.length * blockRows);
        this.weights[BIAS] += this.weights[i] * howOftenOn;
        this.gates[i] = 0;
        this.shutAt[i] = this.step;
      }
    }
  }
}
