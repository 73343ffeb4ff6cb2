// What one problem's sweep tried: a heat map for each family, and the outcomes.

// A time up to this many times the winner's gets the shade with that index; a slower one the last.
const SHADES = [1.02, 1.05, 1.15, 1.4, 2, Infinity];

const SIGNS = {
  pruned: ["pruned", "·"],
  compiled: ["pruned", "·"],
  indivisible: ["skipped", "÷"],
  over_limit: ["skipped", ">"],
};

function heatCell(cell, winnerTime) {
  if (!cell) return html("td");
  const candidates = countOf(cell.candidates, "candidate");
  if (cell.status !== "timed") {
    const [kind, sign] = SIGNS[cell.status] ?? ["failed", "✕"];
    const tip = `${cell.status}; ${candidates} here\n${cell.note}`.trim();
    return html("td", { class: kind, "data-tip": tip }, sign);
  }
  const factor = cell.time_us / winnerTime;
  const shade = SHADES.findIndex((limit) => factor <= limit);
  const standing = cell.winner ? "the winner" : `${times(factor)} the winner's time`;
  const tip = `${duration(cell.time_us)}, ${standing}; ${candidates} here\n${cell.note}`.trim();
  const attributes = { class: `heat-${shade}${cell.winner ? " won" : ""}`, "data-tip": tip };
  return html("td", attributes, digits(cell.time_us));
}

function heatMap({ family, rows, columns, cells, untried_rows: untried }, winnerTime) {
  const grid = rows.labels.map(() => columns.labels.map(() => null));
  for (const cell of cells) grid[cell.row][cell.column] = cell;
  const line = (label, index) =>
    html("tr", {}, html("th", {}, label), grid[index].map((cell) => heatCell(cell, winnerTime)));
  const table = html(
    "table",
    { class: "heat" },
    html("thead", {}, html("tr", {}, ["", ...columns.labels].map((text) => html("th", {}, text)))),
    html("tbody", {}, rows.labels.map(line)),
  );
  const axes = [rows.name && `↓ ${rows.name}`, columns.name && `→ ${columns.name}`].join(" ");
  return html(
    "div",
    {},
    html("h3", {}, family),
    html("p", { class: "quiet" }, axes.trim()),
    html("div", { class: "scroll" }, table),
    untried > 0 ? html("p", { class: "quiet" }, `and ${countOf(untried, "row")} not tried`) : [],
  );
}

function heatLegend() {
  const ramp = SHADES.map((_, index) => html("i", { class: `heat-${index}` }));
  return html(
    "p",
    { class: "legend" },
    html("span", {}, "A cell is its best time in µs. The winner is outlined."),
    html("span", {}, "within 2%", html("span", { class: "ramp" }, ramp), "over 2×"),
    ["· not tried", "÷ indivisible", "> over a limit", "✕ failed"].map((s) => html("span", {}, s)),
  );
}

function outcomeTable(outcomes) {
  const lines = outcomes.map(({ candidates, status, reason }) =>
    html(
      "tr",
      {},
      html("td", { class: "number" }, whole(candidates)),
      html("td", {}, status),
      html("td", {}, reason),
    ),
  );
  const total = outcomes.reduce((sum, outcome) => sum + outcome.candidates, 0);
  const heading = html("h3", {}, countOf(total, "candidate"));
  return html("div", {}, heading, html("table", { class: "outcomes" }, lines));
}

function sweepParts({ sweep, time_us: winnerTime }) {
  const note = (text) => html("p", { class: "quiet" }, text);
  if (!sweep) return note("Only the costliest problems have their trials here; see --details.");
  if (sweep.outcomes.length === 0) {
    return note("The store has no trials for this winner, as after an import or a prune.");
  }
  return [
    html(
      "div",
      { class: "maps" },
      sweep.maps.map((map) => heatMap(map, winnerTime)),
      outcomeTable(sweep.outcomes),
    ),
    heatLegend(),
  ];
}

function sweepOf(row) {
  const timeOf = (micros) => (micros > 0 ? duration(micros) : "not timed");
  const standing =
    `winner ${timeOf(row.time_us)} (spread ${(100 * row.spread).toFixed(1)}%), ` +
    `default ${timeOf(row.default_us)}, library ${timeOf(row.library_us)}`;
  return html(
    "div",
    { class: "sweep" },
    html("div", {}, html("p", {}, standing), html("code", {}, `${row.family} ${row.settings}`)),
    sweepParts(row),
  );
}
