// The workload's time before and after.

function basisOf(total) {
  const { problems, from_library: library, from_default: fallback } = total;
  if (library === problems) return "“Before” is the vendor library's first choice.";
  if (fallback === problems) {
    return "“Before” is gemmtune's default candidate, as no vendor library was timed.";
  }
  const parts = [
    [library, "the vendor library's first choice"],
    [fallback, "gemmtune's default candidate"],
    [problems - library - fallback, "the winner itself, as neither baseline was timed,"],
  ].filter(([count]) => count > 0);
  const texts = parts.map(([count, what]) => `${what} for ${countOf(count, "problem")}`);
  return `“Before” is ${texts.join(", and ")}.`;
}

function drawFigures({ total, rows, gaps }, counts) {
  const factors = rows.map((row) => ratio(row.before_us, row.time_us) || 1);
  const mean = Math.exp(factors.reduce((sum, factor) => sum + Math.log(factor), 0) / rows.length);
  const tally = (kind) => factors.filter((factor) => verdict(factor) === kind).length;
  const figure = (value, caption) => html("div", {}, value, html("p", { class: "quiet" }, caption));
  const strong = (text) => html("strong", {}, text);
  replace(
    byId("figures"),
    figure(
      strong(`${duration(total.before_us)} → ${duration(total.after_us)}`),
      `before and after, over ${countOf(total.calls, "call")}`,
    ),
    figure(speedUp(ratio(total.before_us, total.after_us), "strong"), "speed-up of the total"),
    figure(speedUp(mean, "strong"), "geometric mean of the problems"),
    figure(
      strong(`${whole(tally("gain"))} of ${whole(rows.length)}`),
      `faster; ${whole(tally(""))} within 1%, ${whole(tally("loss"))} slower`,
    ),
  );
  const marked = rows.filter((row) => row.marks.length > 0).length;
  byId("basis").textContent = [
    basisOf(total),
    counts,
    marked > 0 ? `Marked noisy, partial or stale: ${countOf(marked, "winner")}.` : "",
    gaps.length > 0 ? `Left out for want of a winner: ${countOf(gaps.length, "problem")}.` : "",
  ].join(" ");
}

function drawBars(totals) {
  const bar = (kind, micros, longest) => {
    const line = html("i");
    line.style.setProperty("--share", micros / longest);
    return html("div", { class: `bar ${kind}` }, line, duration(micros));
  };
  const lines = totals.map(({ label, problems, before_us: before, after_us: after }) => {
    const longest = Math.max(before, after);
    return [
      html("div", {}, `M = ${label}`, html("p", { class: "quiet" }, countOf(problems, "problem"))),
      html("div", {}, bar("before", before, longest), bar("after", after, longest)),
      speedUp(ratio(before, after), "b"),
    ];
  });
  replace(byId("by-rows"), lines);
}
