"use strict";
// The page reads whole without this. Users' names are only ever set as text.

function element(tag, text = "", children = []) {
  const made = document.createElement(tag);
  made.append(text, ...children);
  return made;
}

function addReadout(plot) {
  const [places, labels, rows] = JSON.parse(plot.dataset.readout);
  const cursor = element("b"), tip = element("div");
  cursor.className = "cursor";
  tip.className = "tip";
  tip.setAttribute("role", "status");
  let shown = places.length - 1;

  function show(index) {
    shown = Math.max(0, Math.min(index, places.length - 1));
    tip.replaceChildren(element("strong", labels[shown]), ...rows.map(([name, colour, values]) => {
      const swatch = element("i");
      if (colour) swatch.style.background = `var(--${colour})`;
      return element("p", swatch, [element("span", name), element("b", values[shown])]);
    }));
    cursor.style.left = `${places[shown]}%`;
    tip.classList.toggle("left", places[shown] > 50);
    if (!tip.isConnected) plot.append(cursor, tip);
  }
  function point(event) {
    const box = plot.getBoundingClientRect(), wanted = 100 * (event.clientX - box.left) / box.width;
    const distances = places.map(place => Math.abs(place - wanted));
    show(distances.indexOf(Math.min(...distances)));
  }
  function hide() {
    cursor.remove();
    tip.remove();
  }

  plot.tabIndex = 0;
  plot.addEventListener("pointermove", point);
  plot.addEventListener("pointerdown", point);
  plot.addEventListener("pointerleave", event => event.pointerType === "touch" || hide());
  plot.addEventListener("blur", hide);
  document.addEventListener("pointerdown", event => event.composedPath().includes(plot) || hide());
  plot.addEventListener("keydown", event => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step) {
      event.preventDefault();
      show(shown + step);
    }
  });
}

function addPositions(block) {
  const [names, dates, held, traded] = JSON.parse(block.dataset.positions);
  const input = block.querySelector("input"), table = block.querySelector("table");
  // A list alternates an asset's place among the names with its share of wealth in basis points.
  const byAsset = list => new Map(list.flatMap((item, place) => place % 2 ? [] : [[item, list[place + 1]]]));
  const percent = points => `${(points / 100).toFixed(2)}%`;
  const row = (name, ...cells) => element("tr", element("th", name), cells.map(text => element("td", text)));

  function show() {
    if (!input.value) return;
    const at = dates.findLastIndex(date => date <= input.value);
    const last = traded.findLastIndex((trades, place) => place <= at && trades.length);
    const weights = byAsset(held[at] ?? []), trades = byAsset(traded[last] ?? []);
    const assets = [...new Set([...weights.keys(), ...trades.keys()])];
    assets.sort((a, b) => Math.abs(weights.get(b) ?? 0) - Math.abs(weights.get(a) ?? 0));
    const heading = (label, date = "") => element("th", label, [element("small", date)]);
    const headings = at < 0 ? [heading("Nothing was held before", dates[0])]
      : [heading(""), heading("Held on", dates[at]), last < 0 ? heading("No trades yet") : heading(block.dataset.traded, dates[last])];
    table.tHead.replaceChildren(element("tr", "", headings));
    table.tBodies[0].replaceChildren(...assets.map(asset => {
      const change = trades.get(asset), trade = change ? `${change > 0 ? "bought" : "sold"} ${percent(Math.abs(change))}` : "";
      return row(names[asset], percent(weights.get(asset) ?? 0), trade);
    }));
  }

  [input.min, input.max, input.value] = [dates[0], dates.at(-1), dates.at(-1)];
  input.addEventListener("input", show);
  block.hidden = false;
  show();
}

document.querySelectorAll("[data-readout]").forEach(addReadout);
document.querySelectorAll("[data-positions]").forEach(addPositions);
