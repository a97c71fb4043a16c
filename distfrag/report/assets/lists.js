// The page's own lists, with their searches.

// Letters that Unicode does not split into a base and an accent.
const PLAIN = { ø: "o", ł: "l", đ: "d", ı: "i", æ: "ae", œ: "oe", ß: "ss" };
// Case, accents and separators do not count.
const fold = (text) =>
  text.normalize("NFKD").toLowerCase().replace(/[\p{M}\s_./\\-]/gu, "").replace(/[øłđıæœß]/g, (letter) => PLAIN[letter]);

// Keep the items whose text has every word that is typed, and say how many do.
function search(id, items, textOf, noun, many) {
  const query = $(`${id} input`).value.trim(), wanted = query.split(/\s+/).map(fold);
  const found = items.filter((item) => wanted.every((word) => (item.folded ??= fold(textOf(item))).includes(word)));
  $(`${id} [role=status]`).textContent = !query ? "" : found.length ? `${count(found.length, noun, many)} found for “${query}”.` : `No ${noun} matches “${query}”.`;
  return found;
}

const byName = new Intl.Collator("en", { numeric: true }).compare;
const sorted = data.classes.toSorted((a, b) => byName(a.name, b.name));
const fill = (id, ...content) => $(`${id} .list`)?.replaceChildren(...content);

function listClasses() {
  const found = search("#classes", sorted, (c) => c.name, "class", "classes");
  const ease = (c) => (c.images ? c.right / c.images + (c.area ?? 1) / 1000 : 2);
  if ($("#classes select").value === "hard") found.sort((a, b) => ease(a) - ease(b));
  fill("#classes", paged("grid", found, classTile, 30));
}

function listImages() {
  const found = new Set(search("#images", images, (image) => `${image.path} ${nameOf(image.label)}`, "image"));
  const groups = sorted.map((c) => c.own.filter((image) => found.has(image))).filter((own) => own.length);
  fill("#images", paged("groups", groups, (own) => div("group", make("h3", {}, classLink(own[0].label)), sheet(own)), 10));
}

// Paper has no "Show more", so every list but the sheets of images is printed whole.
function printWhole() {
  let lists = [];
  addEventListener("beforeprint", () => {
    const within = dialog.open ? "dialog" : "main > :not(#images)";
    lists = [...document.querySelectorAll(`${within} .paged`)].map((list) => [list, list.firstChild.children.length]);
    for (const [list] of lists) list.showFirst(Infinity);
  });
  addEventListener("afterprint", () => lists.forEach(([list, shown]) => list.showFirst(shown)));
}

$("#classes input").oninput = $("#classes select").onchange = listClasses;
$("#images input").oninput = listImages;
listClasses();
listImages();
fill("#confusions", paged("pairs", data.pairs.filter((pair) => pair.validated + pair.tested), pairTile, 12));
fill("#close-pairs", paged("pairs", data.pairs.filter((pair) => !(pair.validated + pair.tested)), pairTile, 8));
fill("#mistakes", paged("grid", data.mistakes, mistakeTile, 30));
fill("#suspects", paged("grid", data.suspects, suspectTile, 20));
fill("#boxes", paged("grid wide", data.boxes, boxTile, 12));
fill("#shared", div("grid small", data.compact.map((f) => photo(f.image, f, "", `${f.channel}, ${percent(f.alarms)}`))));
if (data.roc) {
  const area = `The mean area under it is ${areaText(data.roc.area, data.mistakes.length)}.`;
  fill("#roc", chart(data.roc.mean, data.roc.spread), make("p", {}, area));
}
printWhole();
followAddresses();
