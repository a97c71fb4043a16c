"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const $ = (selector) => document.querySelector(selector);
const percent = (share) => `${Math.round(100 * share)}%`;
const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const nameOf = (label) => data.classes[label].name;
const matches = (text, query) => text.toLowerCase().includes(query.normalize().trim().toLowerCase());

// Children are appended as nodes or text, never parsed, so users' labels stay text.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

function picture(index, boxes = []) {
  const image = data.images[index];
  if (!image) return make("small", {}, "(picture left out)");
  const [width, height] = data.size;
  const marks = boxes.map(({ box: [left, top, right, bottom], turn = 0, kind = "" }) =>
    make("span", {
      className: `box ${kind}`,
      style: `left:${(100 * left) / width}%;top:${(100 * top) / height}%;` +
        `width:${(100 * (right - left)) / width}%;height:${(100 * (bottom - top)) / height}%;rotate:${turn}deg`,
    }));
  const title = `${image.path} (${nameOf(image.label)}, ${image.split})`;
  return make("span", { className: `picture ${image.split}`, title }, make("img", { src: image.url, alt: title }), ...marks);
}

const breakable = (text) => text.split(/(?<=[_/])/).flatMap((part) => [part, make("wbr")]);

function tile(figure, title, note, onclick) {
  return make(onclick ? "button" : "div", { className: "tile", onclick },
    figure, title && make("b", { title }, ...breakable(title)), note && make("small", { title: note }, ...breakable(note)));
}

// Fill a grid a page at a time, so that thousands of items cost nothing until asked for.
function paged(grid, items, draw, page) {
  if (grid.nextElementSibling?.matches(".more")) grid.nextElementSibling.remove();
  grid.replaceChildren();
  const more = make("button", { className: "more" });
  more.onclick = () => {
    const shown = grid.children.length;
    grid.append(...items.slice(shown, Math.max(page, 4 * shown)).map(draw));
    const left = items.length - grid.children.length;
    more.textContent = `Show more (${left.toLocaleString("en")} left)`;
    more.hidden = !left;
  };
  grid.after(more);
  more.onclick();
}

function show(...children) {
  $("dialog > div").replaceChildren(...children.filter(Boolean));
  if (!$("dialog").open) $("dialog").showModal();
  $("dialog").scrollTop = 0;
}

function chart(curve, spread) {
  const x = (rate) => 44 + 300 * rate, y = (rate) => 210 - 200 * Math.min(1, Math.max(0, rate));
  const line = (rates) => rates.map((rate, i) => `${x(data.roc.x[i])},${y(rate)}`);
  const edge = (sign) => line(curve.map((rate, i) => rate + sign * (spread?.[i] ?? 0)));
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((rate) => `
    <path class="axis" d="M${x(0)},${y(rate)}H${x(1)}M${x(rate)},${y(0)}V${y(1)}"/>
    <text x="40" y="${y(rate) + 4}" text-anchor="end">${100 * rate}</text>
    <text x="${x(rate)}" y="226" text-anchor="middle">${100 * rate}</text>`);
  // Only numbers go into this markup.
  return make("div", { innerHTML: `<svg viewBox="0 0 360 248" role="img" aria-label="ROC curve">${ticks.join("")}
    <polygon class="band" points="${[...edge(1), ...edge(-1).reverse()].join(" ")}"/>
    <polyline class="curve" points="${x(0)},${y(0)} ${line(curve).join(" ")}"/>
    <text x="194" y="244" text-anchor="middle">false alarms, %</text>
    <text transform="translate(11 110) rotate(-90)" text-anchor="middle">found, %</text></svg>` });
}

const record = (c) => (c.images ? `${c.right} of ${c.images} right` : "not tested");

function showClass(c) {
  const label = data.classes.indexOf(c);
  const own = Object.keys(data.images).filter((index) => data.images[index].label === label);
  const wrong = data.mistakes.filter((mistake) => data.images[mistake.image]?.label === label);
  const grid = (items, kind = "") => make("div", { className: `grid ${kind}` }, ...items);
  show(
    make("h2", {}, c.name),
    make("p", { className: "quiet" }, record(c), c.area !== null && `; ROC area ${c.area}`),
    make("h3", {}, "Its top distinctive fragments, where they were cut"),
    grid(c.fragments.map((f, i) => tile(picture(f.image, [f]), `${i + 1}. ${f.channel}`,
      `in ${percent(f.hits)} of its training images and ${percent(f.alarms)} of others`))),
    make("h3", {}, "Its difference map"),
    c.map
      ? grid([
        tile(make("span", { className: "picture" }, make("img", { src: c.map, alt: "Difference map" })), c.name, "red where it differs most"),
        tile(picture(data.classes[c.rival].image), nameOf(c.rival), "the class compared with", () => showClass(data.classes[c.rival])),
      ])
      : make("p", { className: "quiet" }, "Only the most confusable pairs are mapped. To include this class, repeat the command with a larger --pairs and --overwrite; training is kept."),
    wrong.length && make("h3", {}, "Its mistakes"), wrong.length && grid(wrong.map(mistakeTile)),
    c.roc && make("h3", {}, "Its ROC curve"), c.roc && chart(c.roc),
    make("h3", {}, "Its images"), grid(own.map((index) => picture(index)), "sheet"),
  );
}

const kindOf = (e) => `${e.misled ? "misled" : ""} ${e.found ? "" : "missing"}`;
const matched = (evidence) => evidence.map((e) => ({ box: e.match, turn: e.turn, kind: kindOf(e) }));

function mistakeTile(mistake) {
  const truth = data.images[mistake.image] ? nameOf(data.images[mistake.image].label) : "?";
  const verdict = `taken for ${nameOf(mistake.said)}`;
  const open = () => show(
    make("h2", {}, `${truth}, ${verdict}`),
    make("p", { className: "quiet" }, `${data.images[mistake.image]?.path ?? ""}; probability ${percent(mistake.probability)}`),
    make("div", { className: "grid" }, ...mistake.evidence.map((e) => make("div", { className: "evidence" },
      tile(picture(mistake.image, matched([e])), `for ${e.misled ? nameOf(mistake.said) : truth}`, e.found ? "found here; cut from:" : "missing here; cut from:"),
      tile(picture(e.image, [{ box: e.box, kind: e.misled ? "misled" : "" }]), "", data.images[e.image]?.path)))),
  );
  return tile(picture(mistake.image, matched(mistake.evidence)), truth, verdict, open);
}

function listClasses() {
  const found = data.classes.filter((c) => matches(c.name, $("#classes input").value));
  const ease = (c) => (c.images ? c.right / c.images + (c.area ?? 1) / 1000 : 2);
  found.sort($("#classes select").value === "hard" ? (a, b) => ease(a) - ease(b)
    : (a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  paged($("#classes .grid"), found, (c) => tile(picture(c.image, c.fragments.slice(0, 3)), c.name, record(c), () => showClass(c)), 30);
}

function listImages() {
  const query = $("#images input").value;
  const found = Object.keys(data.images).filter((index) =>
    matches(`${data.images[index].path} ${nameOf(data.images[index].label)}`, query));
  paged($("#images .grid"), found, (index) => picture(index), 200);
}

$("#classes input").oninput = $("#classes select").onchange = listClasses;
$("#images input").oninput = listImages;
$("dialog .close").onclick = () => $("dialog").close();
listClasses();
listImages();
$("#shared").hidden = !data.compact.length;
$("#shared .grid").append(...data.compact.map((f) => tile(picture(f.image, [f]), "", `${f.channel}, ${percent(f.alarms)}`)));
if ($("#mistakes")) {
  if (data.roc) $("#roc").append(chart(data.roc.mean, data.roc.spread), make("p", {}, `The mean area under it is ${data.roc.area.toFixed(4)}.`));
  $("#confusions .pairs").append(...data.confusions.map(({ classes, mistakes }) => {
    const both = classes.map((label) => data.classes[label]);
    return make("div", { className: "pair" }, ...both.map((c) => tile(picture(c.image), "", "", () => showClass(c))),
      make("div", { className: "tile" }, ...both.map((c) => make("b", {}, c.name)), make("small", {}, plural(mistakes, "mistake"))));
  }));
  paged($("#mistakes .grid"), data.mistakes, mistakeTile, 30);
}
