// Draws the Page of page.proto.

const MOST_GAPS = 200;

function drawGaps(gaps) {
  byId("gaps").hidden = gaps.length === 0;
  byId("gaps-note").textContent =
    `The totals leave out ${countOf(gaps.length, "problem")}.` +
    (gaps.length > MOST_GAPS ? ` These are the ${MOST_GAPS} most frequent.` : "");
  const lines = gaps.slice(0, MOST_GAPS).map(({ problem, count, reason }) =>
    html(
      "tr",
      {},
      html("td", {}, problem),
      html("td", { class: "number" }, whole(count)),
      html("td", {}, reason),
    ),
  );
  replace(byId("gap-rows"), lines);
}

function main() {
  const page = JSON.parse(byId("data").textContent);
  const table = new WinnerTable();
  const current = () => page.sections[byId("section").selectedIndex];
  const nameOf = ({ device, scope }) => `${device} ${scope}`.trim();
  const plot = () => current()?.rows.length && drawRoofline(current(), (row) => table.reveal(row));

  function draw() {
    const section = current();
    const tuned = section?.rows.length > 0;
    byId("empty").hidden = tuned;
    byId("facts").hidden = !tuned;
    byId("results").hidden = !tuned;
    drawGaps(section?.gaps ?? []);
    if (!tuned) return;
    byId("facts").textContent = [nameOf(section), ...section.facts].join(" · ");
    drawFigures(section, page.counts);
    drawBars(section.by_rows);
    plot();
    table.load(section);
  }

  document.title = `${page.title} · gemmtune report`;
  byId("title").textContent = page.title;
  byId("version").textContent = `Made by gemmtune ${page.version}.`;
  const option = (section) => html("option", {}, `${nameOf(section)} (${section.rows.length})`);
  replace(byId("section"), page.sections.map(option));
  byId("chooser").hidden = page.sections.length < 2;
  byId("section").addEventListener("change", draw);
  addEventListener("resize", plot);
  followPointer();
  draw();
}

main();
