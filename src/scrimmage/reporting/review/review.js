"use strict";
// Names and all else from the log are only ever set as text.
const { names, decisions } = JSON.parse(document.getElementById("review").textContent);
const SVG_TAGS = ["svg", "g", "use", "rect", "text", "circle", "title"];
const WINDS = { E: "East", S: "South", W: "West", N: "North" };
const [WIDE, HIGH] = [27, 36]; // a tile on the table
let shown = 0;

function make(name, attributes, ...content) {
  const element = SVG_TAGS.includes(name)
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.append(...content.flat());
  return element;
}

const drawn = (tile, width, height) => make("use", { href: `#t${tile}`, width, height }, make("title", {}, tile));
const inline = (tile) => make("svg", { class: "tile", viewBox: "0 0 36 48", role: "img" }, drawn(tile, 36, 48));
const ring = (kind, width, height) => make("rect", { class: `ring ${kind}`, width, height, rx: 4 });
const percent = (share) => (share >= 0.0005 && share < 0.095 ? `${(100 * share).toFixed(1)}%` : `${Math.round(100 * share)}%`);

// Lays tiles from left to right. Returns them, and the row's width.
function row(tiles, left, top) {
  let x = left;
  const laid = tiles.map(({ tile, isTurned, style = "", isLatest }) => {
    const transform = isTurned ? `translate(${x} ${top + HIGH}) rotate(-90)` : `translate(${x} ${top})`;
    x += isTurned ? HIGH : WIDE;
    const face = make("g", { class: style }, drawn(tile, WIDE, HIGH));
    return make("g", { transform }, face, isLatest ? ring("latest", WIDE, HIGH) : []);
  });
  return [laid, x - left];
}

function river(place, isOffered) {
  const tiles = place.river.map((own, index) => ({
    tile: own.tile,
    isTurned: own.riichi,
    style: own.called ? "called" : own.as_drawn ? "as-drawn" : "",
    isLatest: isOffered && index === place.river.length - 1,
  }));
  const rows = [tiles.slice(0, 6), tiles.slice(6, 12), tiles.slice(12)];
  return make("g", { class: "river" }, rows.flatMap((own, index) => row(own, -84, 96 + HIGH * index)[0]));
}

// A called tile lies turned, on the side of the player that it came from.
function melds(place, seat) {
  let right = 212;
  return place.melds.map(({ tiles, source }) => {
    const own = tiles.map((tile, index) => ({ tile: source === seat && index % 3 === 0 ? "back" : tile }));
    if (source !== seat) {
      const called = { ...own.shift(), isTurned: true };
      own.splice([0, own.length, 1, 0][(source - seat + 4) % 4], 0, called);
    }
    const [laid, width] = row(own, 0, 214);
    right -= width + 6;
    return make("g", { class: "meld", transform: `translate(${right} 0)` }, laid);
  });
}

function side(table, seat, name) {
  const place = table.places[seat];
  const angle = -90 * ((seat - table.seat + 4) % 4);
  const style = seat === table.seat ? "own" : "";
  const letters = [...name];
  const short = letters.length > 10 ? `${letters.slice(0, 9).join("")}…` : name;
  const stick = [
    make("rect", { x: -40, y: 78, width: 80, height: 8, rx: 3, fill: "#fff", class: "stick" }),
    make("circle", { cy: 82, r: 3, fill: "#c81e2b" }),
  ];
  return make(
    "g",
    { transform: `rotate(${angle})` },
    make("text", { y: 70, class: style }, `${place.wind} ${place.score.toLocaleString("en")}`),
    make("text", { transform: `translate(-130 232) rotate(${angle === -180 ? 180 : 0})`, y: 5, class: style }, short),
    place.riichi ? stick : [],
    river(place, table.actor === seat && table.verb === "discarded"),
    melds(place, seat),
  );
}

function ownTiles({ table, played, choice }) {
  const tiles = [...table.tiles];
  const hasDrawn = table.verb === "drew";
  if (hasDrawn) tiles.push(...tiles.splice(tiles.indexOf(table.latest), 1));
  const laid = tiles.map((tile, index) => {
    const x = 35.5 * (index - tiles.length / 2) + (hasDrawn && index === tiles.length - 1 ? 6 : -3);
    const kind = choice === `discard ${tile}` ? "choice" : played === `discard ${tile}` ? "played" : "";
    const isMarked = kind && index === tiles.lastIndexOf(tile);
    const transform = `translate(${x} ${isMarked ? 262 : 270})`;
    return make("g", { transform }, drawn(tile, 35, 47), isMarked ? ring(kind, 35, 47) : []);
  });
  return make("g", { class: "hand" }, laid);
}

function drawTable(decision) {
  const { table } = decision;
  const [, wind, round, honba] = table.hand.match(/(.)(\d)-(\d+)/);
  const size = Math.min(WIDE, 100 / table.dora.length);
  const dora = table.dora.map((tile, index) =>
    make("g", { transform: `translate(${size * (index - table.dora.length / 2)} 14)` }, drawn(tile, size, HIGH)),
  );
  return make(
    "svg",
    { viewBox: "-258 -258 516 584", role: "img", "aria-label": `Hand: ${decision.tiles}` },
    make("rect", { x: -90, y: -90, width: 180, height: 180, rx: 8, fill: "#163c32" }),
    make("text", { y: -35, class: "own" }, `${WINDS[wind]} ${round}${+honba ? `-${honba}` : ""}`),
    make("text", { y: -19, class: "small" }, `${table.wall} left`),
    make("text", { y: -4, class: "small" }, table.sticks ? `${table.sticks} stick${table.sticks > 1 ? "s" : ""}` : ""),
    make("text", { y: 10, class: "small" }, "dora"),
    dora,
    table.places.map((_, seat) => side(table, seat, names[decision.game][seat])),
    ownTiles(decision),
  );
}

function drawOption(option, { played, choice }) {
  const marks = [option.action === choice && "choice", option.action === played && "played"].filter(Boolean);
  const useful = Object.entries(option.useful);
  const name = [
    option.action.startsWith("discard") ? [] : `${option.action.replace(/^(chi|kan).*/, "$1")} `,
    option.shows.map(inline),
    option.then ? [" then ", inline(option.then)] : [],
    make("span", { class: "mark" }, marks.map((own) => (own === "choice" ? " agent" : " played")).join(",")),
  ].flat();
  const cells = [
    percent(option.preference),
    option.points.toFixed(1),
    option.shanten === 0 ? "ready" : (option.shanten ?? ""),
    option.shanten === null ? "" : useful.reduce((sum, [, count]) => sum + count, 0),
    option.then || option.action.startsWith("discard") ? percent(option.danger) : "",
  ];
  const kinds = make("td", { class: "useful", colspan: 6 }, "useful: ", useful.map(([tile]) => inline(tile)));
  return make(
    "tbody",
    { class: marks.join(" ") },
    make("tr", {}, make("td", {}, name), cells.map((cell) => make("td", {}, String(cell)))),
    marks.length && useful.length ? make("tr", {}, kinds) : [],
  );
}

function drawOptions(decision) {
  const { table, cost } = decision;
  const mistake = `This costs ${cost.toFixed(1)} rank points${decision.repeated ? ", but is counted elsewhere" : ""}.`;
  const move = [make("bdi", {}, names[decision.game][table.actor]), ` ${table.verb} `, inline(table.latest), ". "];
  const heads = ["Option", "Liked", "Points", "Shanten", "Useful", "Danger"].map((head) => make("th", {}, head));
  return [
    make("h2", {}, `${decision.hand}, turn ${decision.turn} · decision ${shown + 1} of ${decisions.length}`),
    make("p", {}, table.verb ? move : [], decision.played === decision.choice ? "The agent agrees." : mistake),
    make("table", {}, make("thead", {}, make("tr", {}, heads)), decision.options.map((own) => drawOption(own, decision))),
  ];
}

function show(index) {
  shown = Math.min(Math.max(index || 0, 0), decisions.length - 1);
  document.getElementById("table").replaceChildren(drawTable(decisions[shown]));
  document.getElementById("options").replaceChildren(...drawOptions(decisions[shown]));
  document.querySelector(".step[aria-current]")?.removeAttribute("aria-current");
  document.querySelector(`.step[href="#${shown + 1}"]`).setAttribute("aria-current", "step");
}

function step(by, skips) {
  let index = shown + by;
  const counts = (own) => own.played !== own.choice && !own.repeated;
  while (skips && decisions[index] && !counts(decisions[index])) index += by;
  if (!decisions[index]) return;
  show(index);
  history.replaceState(null, "", `#${index + 1}`);
}

function follow(address) {
  show(Number.parseInt(address.slice(1)) - 1);
  if (address) document.getElementById("decision").scrollIntoView();
}

if (decisions.length) {
  addEventListener("hashchange", () => follow(location.hash));
  addEventListener("click", ({ target }) => {
    if (target.hash) follow(target.hash); // also where the address stays as it is
    if (target.dataset.step) step(+target.dataset.step, target.dataset.skips === "True");
  });
  addEventListener("keydown", (event) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!by || event.altKey || event.metaKey || event.ctrlKey) return;
    event.preventDefault();
    step(by, event.shiftKey);
  });
  follow(location.hash);
} else {
  document.getElementById("decision").remove();
}
document.body.dataset.drawn = "";
