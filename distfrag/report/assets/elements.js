// The data, and the small pieces that the lists and the views are made of.
const data = JSON.parse(document.getElementById("data").textContent);
const $ = (selector) => document.querySelector(selector);
const nameOf = (label) => data.classes[label].name;
const count = (number, noun, many = `${noun}s`) => `${number.toLocaleString("en")} ${number === 1 ? noun : many}`;
// A probability is never certain, so it is not rounded to look so.
const percent = (share) => (share > 0.99 ? "over 99%" : share < 0.01 ? "under 1%" : `${Math.round(100 * share)}%`);

const images = Object.values(data.images);
for (const c of data.classes) c.own = [];
for (const image of images) data.classes[image.label].own.push(image);
for (const mistake of data.mistakes) data.images[mistake.image].mistake = mistake;
for (const suspect of data.suspects) data.images[suspect.image].suspect = suspect;

// Children are appended as nodes or text, never parsed, so users' labels stay text.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}
const div = (className, ...children) => make("div", { className }, ...children);
const quiet = (...children) => make("p", { className: "quiet" }, ...children);
const section = (title, ...children) => make("section", {}, make("h3", {}, title), ...children);
const breakable = (text) => make("bdi", {}, text.split(/(?<=[_/])/).map((part) => [part, make("wbr")]));

// Long names lose their middle, unless two would then look alike.
const abridge = (letters) => (letters.length > 48 ? [...letters.slice(0, 14), "…", ...letters.slice(-30)] : letters).join("");
const sharing = new Map();
for (const c of data.classes) sharing.set((c.short = abridge([...c.name])), sharing.has(c.short));
for (const c of data.classes) if (sharing.get(c.short)) c.short = c.name;
const shortName = (label) => breakable(data.classes[label].short);
const classLink = (label) => make("a", { href: data.classes[label].address }, shortName(label));

const share = (part, whole) => `${(100 * part) / whole}%`;

// Outline a box, in a picture of the given size.
function outline({ box: [left, top, right, bottom], turn = 0, kind = "", tag = "" }, [width, height] = data.size) {
  return make("span", {
    className: `box ${kind}`,
    style: `left:${share(left, width)};top:${share(top, height)};` +
      `width:${share(right - left, width)};height:${share(bottom - top, height)};rotate:${turn}deg`,
  }, tag && make("span", { style: `rotate:${-turn}deg` }, tag));
}

const framed = (src, alt, ...outlines) => make("span", { className: "picture" }, make("img", { src, alt }), outlines);

// Of some marks, only those that belong to this image are drawn.
function picture(index, marks = []) {
  const image = data.images[index];
  const own = marks.filter((mark) => mark.image === index);
  return framed(image.url, `${image.path} (${nameOf(image.label)})`, own.map((mark) => outline(mark)));
}

// Enlarge a mark's box to fill a square, with a little of what surrounds it.
function closeUp(mark) {
  const [left, top, right, bottom] = mark.box, [width, height] = data.size;
  const side = Math.min(1.25 * Math.max(right - left, bottom - top), width, height);
  const start = (low, high, size) => Math.max(0, Math.min((low + high - side) / 2, size - side));
  const whole = picture(mark.image, [{ ...mark, tag: "" }]);
  whole.style = `width:${share(width, side)};left:${share(-start(left, right, width), side)};top:${share(-start(top, bottom, height), side)}`;
  return make("span", { className: "close-up" }, whole);
}

const tile = (href, figure, title, ...notes) =>
  make(href ? "a" : "div", { className: "tile", ...(href && { href }) },
    figure, title && make("b", {}, title), notes.filter(Boolean).map((note) => make("small", {}, note)));

// A picture that opens larger, with its mark if it has one.
function photo(index, mark, ...captions) {
  const query = mark ? `&box=${[...mark.box, mark.turn ?? 0]}` : "";
  const link = tile(data.images[index].address + query, picture(index, mark ? [mark] : []), ...captions);
  link.classList.add(data.images[index].split);
  return link;
}

// Show a list a page at a time, so that thousands of items cost nothing until asked for.
function paged(className, items, draw, page) {
  const list = div(className), more = make("button", { className: "more" });
  const showFirst = (wanted) => {
    while (list.children.length > wanted) list.lastChild.remove();
    for (const item of items.slice(list.children.length, wanted)) list.append(draw(item));
    more.textContent = `Show more (${(items.length - list.children.length).toLocaleString("en")} left)`;
    more.hidden = list.children.length === items.length;
  };
  more.onclick = () => {
    const shown = list.children.length;
    showFirst(4 * shown);
    const next = list.children[shown];
    (next.querySelector("a") ?? next).focus();
  };
  showFirst(page);
  return Object.assign(div("paged", list, more), { showFirst });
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

// An area of 1 beside mistakes would seem to contradict them.
function areaText(area, mistaken) {
  if (area < 0.9999 || (area === 1 && !mistaken)) return `${Math.floor(1e4 * area + 1e-9) / 1e4}`;
  return "above 0.9999" + (mistaken ? ". It judges each class by a threshold of its own, so it can be that high although another class sometimes scores higher" : "");
}
