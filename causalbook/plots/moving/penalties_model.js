// The two-bit version of Colored MNIST, in which every risk is an exact sum over four cases.
//
// The digit agrees with the label with the chance 1 − NOISE, and the colour with the chance 1 − e.
// Both bits are ±1, and the model's log-odds are z = w[0] · digit + w[1] · colour.
// deno-lint-ignore-file no-unused-vars

const NOISE = 0.25;
const TEST_E = 0.9;
const TIE = 1e-3; // well above the error of the search below

/** For each way that the two bits can agree with the label: its chance, and z for the true label. */
function cases([digitWeight, colourWeight], e) {
  return [
    { chance: (1 - NOISE) * (1 - e), margin: digitWeight + colourWeight },
    { chance: (1 - NOISE) * e, margin: digitWeight - colourWeight },
    { chance: NOISE * (1 - e), margin: -digitWeight + colourWeight },
    { chance: NOISE * e, margin: -digitWeight - colourWeight },
  ];
}

function expectation(w, e, ofMargin) {
  return cases(w, e).reduce((sum, { chance, margin }) => sum + chance * ofMargin(margin), 0);
}

function average(numbers) {
  return numbers.reduce((sum, number) => sum + number, 0) / numbers.length;
}

/** The risk Rₑ: the mean log loss in the environment e. */
function risk(w, e) {
  return expectation(w, e, (margin) => Math.log1p(Math.exp(-margin)));
}

/** The derivative of Rₑ in a scale s on the log-odds, at s = 1. */
function slope(w, e) {
  return expectation(w, e, (margin) => -margin / (1 + Math.exp(margin)));
}

/** Percent right. Weights that the search cannot tell apart are a tie, which is a coin toss. */
function accuracy(w, e) {
  const chanceOfRight = (margin) => Math.abs(margin) < TIE ? 0.5 : Number(margin > 0);
  return 100 * expectation(w, e, chanceOfRight);
}

const PENALTIES = {
  ERM: () => 0,
  IRM: (w, environments) => average(environments.map((e) => slope(w, e) ** 2)),
  "V-REx": (w, environments) => {
    const risks = environments.map((e) => risk(w, e));
    return average(risks.map((each) => (each - average(risks)) ** 2));
  },
};

// A large penalty makes a narrow valley. To find a way along it, the search tries all the points of
// a square this many steps each way. The three values were set by trial.
const REACH = 4;
const FIRST_STEP = 0.02;
const LAST_STEP = 1e-5;

/** Pattern search: move to the lowest point nearby, and halve the step when there is none. */
function descend(loss, start) {
  let w = start;
  let lowest = loss(w);
  let step = FIRST_STEP;
  while (step > LAST_STEP) {
    const centre = w;
    for (let across = -REACH; across <= REACH; across++) {
      for (let up = -REACH; up <= REACH; up++) {
        const rival = [centre[0] + across * step, centre[1] + up * step];
        const rivalsLoss = loss(rival);
        if (rivalsLoss < lowest) {
          w = rival;
          lowest = rivalsLoss;
        }
      }
    }
    if (w === centre) step /= 2;
  }
  return w;
}

/** A method's weights for each λ, in rising order. As after a warm-up, each starts from the last. */
function path(method, environments, lambdas) {
  let w = [0, 0];
  return lambdas.map((lambda) => {
    const meanRisk = (rival) => average(environments.map((e) => risk(rival, e)));
    w = descend((rival) => meanRisk(rival) + lambda * PENALTIES[method](rival, environments), w);
    return w;
  });
}
