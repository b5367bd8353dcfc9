// The controls and the pictures of the three methods in penalties_model.js.

// The stops of the slider for λ: 0, and then 1, 2, 5, 10, ... 100,000.
const LAMBDAS = [0, ...[1, 10, 100, 1000, 10000].flatMap((ten) => [ten, 2 * ten, 5 * ten]), 100000];
// Each method has a shape and a dash too, for readers without colour vision.
const LOOKS = {
  ERM: { colour: INK, mark: "□", dashes: "none" },
  IRM: { colour: BLUE, mark: "●", dashes: "none" },
  "V-REx": { colour: RED, mark: "▲", dashes: "4 3" },
};
const LARGEST_WEIGHT = 3; // ERM gives colour 2.94 when e is at its least

function mark(method, x, y) {
  const { colour, mark } = LOOKS[method];
  const size = method === "ERM" ? 26 : 15; // so that the others show inside its square
  const style = `fill:${colour};font-size:${size}px;dominant-baseline:central`;
  return text(x, y, mark, "middle", `style="${style}"`);
}

function drawPlane(paths, stop) {
  const x = scale(0, LARGEST_WEIGHT, 44, WIDTH - 10);
  const y = scale(0, LARGEST_WEIGHT, 230, 24);
  const corners = [[0, 0], [LARGEST_WEIGHT, LARGEST_WEIGHT], [0, LARGEST_WEIGHT]];
  const place = (w) => [x(w[0]), y(w[1])];
  return panel("The weights, and their paths as λ rises", 270, [
    `<polygon points="${corners.map(place).join(" ")}" style="fill:${GREY};opacity:0.2"/>`,
    text(x(0.1), y(2.75), "colour decides"),
    text(x(2.95), y(0.15), "the digit decides", "end"),
    line([[0, LARGEST_WEIGHT], [0, 0], [LARGEST_WEIGHT, 0]].map(place), INK),
    [0, 1, 2, 3].map((at) => [text(x(at), 246, at, "middle"), text(38, y(at) + 4, at, "end")]),
    text(x(1.5), 264, "weight on the digit", "middle"),
    text(-y(1.5), 14, "weight on colour", "middle", 'transform="rotate(-90)"'),
    Object.entries(paths).map(([method, weights]) => [
      line(weights.map(place), LOOKS[method].colour, 1.5, LOOKS[method].dashes),
      mark(method, ...place(weights[stop])),
    ]),
  ]);
}

function drawScores(paths, stop, environments) {
  const x = scale(0, 100, 44, WIDTH - 40);
  const rows = Object.entries(paths).map(([method, weights], k) => {
    const w = weights[stop];
    const top = 40 + 80 * k;
    const scores = {
      train: average(environments.map((e) => accuracy(w, e))),
      test: accuracy(w, TEST_E),
    };
    const shown = w.map((weight) => Math.abs(weight).toFixed(2));
    return [
      mark(method, 10, top - 4),
      text(26, top, `${method}: digit ${shown[0]}, colour ${shown[1]}`),
      Object.entries(scores).map(([name, percent], row) => {
        const y = top + 10 + 20 * row;
        return [
          text(0, y + 12, name),
          box(x(0), y, x(100) - x(0), 16, GREY, 0.2),
          box(x(0), y, x(percent) - x(0), 16, LOOKS[method].colour, 0.8),
          text(WIDTH, y + 12, `${percent.toFixed(0)}%`, "end"),
        ];
      }),
    ];
  });
  return panel("Accuracy", 270, rows);
}

// deno-lint-ignore no-unused-vars
class Figure extends HTMLElement {
  #solvedFor = ""; // the environments of the paths, which the slider for λ only reads
  #paths = {};

  connectedCallback() {
    if (this.controls) return; // JupyterLab takes an output off the page, and puts it back
    const form = this.querySelector("form");
    this.controls = form.elements;
    form.addEventListener("input", () => this.#draw());
    this.controls.defaults.addEventListener("click", () => {
      form.reset();
      this.#draw();
    });
    this.#draw();
  }

  #draw() {
    const { penalty, first, second } = this.controls;
    const stop = penalty.valueAsNumber;
    const lambda = LAMBDAS[stop].toLocaleString("en");
    const environments = [first.valueAsNumber, second.valueAsNumber];
    if (this.#solvedFor !== environments.join()) {
      for (const method in PENALTIES) this.#paths[method] = path(method, environments, LAMBDAS);
      this.#solvedFor = environments.join();
    }

    showValue(penalty, lambda);
    for (const slider of [first, second]) showValue(slider, slider.valueAsNumber.toFixed(2));
    const pictures = [drawPlane(this.#paths, stop), drawScores(this.#paths, stop, environments)];
    this.querySelector(".pair").innerHTML = pictures.join("");
    const tests = Object.entries(this.#paths).map(([method, weights]) =>
      `${method} ${accuracy(weights[stop], TEST_E).toFixed(0)}%`
    );
    const setting = `With λ = ${lambda}, and e = ${environments.join(" and ")}`;
    say(this.querySelector("[role=status]"), `${setting}, the test gives ${tests.join(", ")}.`);
  }
}
