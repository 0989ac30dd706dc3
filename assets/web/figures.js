// Puts two buttons under every chart on the page: one saves it as SVG, and the other its data as CSV.
{
  const SVG = "http://www.w3.org/2000/svg";

  const plain = (label) => new DOMParser().parseFromString(String(label), "text/html").body.textContent;

  // An axis of names has positions for values. Its `categoryarray` holds the names in full.
  const reader = (axis) => (value) => (axis.categoryarray?.[value] ? plain(axis.categoryarray[value]) : value);

  function* points(chart) {
    const [x, y] = [chart.layout.xaxis, chart.layout.yaxis].map(reader);
    for (const trace of chart.data) {
      if (trace.z) {
        for (const [row, cells] of trace.z.entries()) {
          for (const [column, value] of cells.entries()) yield { x: x(column), y: y(row), value };
        }
        continue;
      }
      for (const [i, position] of (trace.y ?? []).entries()) {
        const point = { series: trace.name && plain(trace.name), x: x(trace.x?.[i]), y: y(position) };
        if (trace.text) point.label = plain(trace.text[i]);
        const whiskers = trace.error_x ?? trace.error_y;
        point.minus = (whiskers?.arrayminus ?? whiskers?.array)?.[i];
        point.plus = whiskers?.array?.[i];
        yield point;
      }
    }
  }

  function cell(value) {
    if (typeof value !== "string") return value ?? "";
    const text = /^\s*[=+\-@]|^[\t\r]/.test(value) ? `'${value}` : value; // Or a spreadsheet runs it.
    return `"${text.replaceAll('"', '""')}"`;
  }

  function csv(chart) {
    const rows = [...points(chart)].map((point) => ({ ...point, fingerprint: chart.layout.meta }));
    const filled = rows.flatMap((row) => Object.keys(row).filter((key) => row[key] != null));
    const columns = [...new Set(filled)];
    const lines = rows.map((row) => columns.map((key) => cell(row[key])));
    return [columns, ...lines].map((line) => `${line.join(",")}\r\n`).join("");
  }

  function svg(chart) {
    const layers = chart.querySelectorAll("svg.main-svg");
    const picture = layers[0].cloneNode(true);
    picture.append(...layers[1].cloneNode(true).childNodes);
    picture.querySelectorAll(".draglayer").forEach((layer) => layer.remove());
    picture.querySelectorAll("text").forEach((text) => (text.style.fill = "#1e293b"));
    picture.style.background = "white";
    const data = document.createElementNS(SVG, "metadata");
    data.textContent = csv(chart);
    picture.prepend(data);
    return new XMLSerializer().serializeToString(picture);
  }

  function button(chart, extension, type, write) {
    const control = Object.assign(document.createElement("button"), { textContent: extension.toUpperCase() });
    control.setAttribute("aria-label", `Download this chart as ${control.textContent}`);
    control.addEventListener("click", () => {
      const href = URL.createObjectURL(new Blob(write(), { type }));
      const download = `${chart.closest(".block[id], figure[id]")?.id ?? "chart"}.${extension}`;
      Object.assign(document.createElement("a"), { href, download }).click();
      URL.revokeObjectURL(href);
    });
    return control;
  }

  // A chart that was drawn while its tab was hidden has Plotly's default width until it is told.
  const widths = new ResizeObserver((changes) => {
    const isOff = ({ target }) => target.clientWidth && Math.abs(target.clientWidth - target.querySelector(".main-svg")?.clientWidth) > 1;
    if (changes.some(isOff)) dispatchEvent(new Event("resize"));
  });

  function addButtons() {
    for (const chart of document.querySelectorAll(".js-plotly-plot:not(:has(.downloads))")) {
      const bar = Object.assign(document.createElement("p"), { className: "downloads" });
      bar.append(
        button(chart, "svg", "image/svg+xml", () => [svg(chart)]),
        button(chart, "csv", "text/csv", () => ["\ufeff", csv(chart)]),
      );
      chart.append(bar);
      widths.observe(chart);
    }
  }

  new MutationObserver(addButtons).observe(document.body, { childList: true, subtree: true });
  addButtons();
}
