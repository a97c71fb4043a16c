// The tile that lists a class, a pair, a mistake, a suspect label or a found box, and the view that it opens.
const judged = data.tested ? "test image" : "held-out image";
const record = (c) => (c.images ? `${c.right.toLocaleString("en")} of ${c.images.toLocaleString("en")} right` : "not tested");
const truthOf = ({ image }) => data.images[image].label;
const grid = (...tiles) => div("grid", tiles);
const sheet = (some) => paged("sheet", some, (image) => photo(image.index), 36);

function classTile(c) {
  const marks = c.parts.flatMap((part, i) => part.marks.map((mark) => ({ ...mark, tag: `${i + 1}` }))).reverse(); // the first on top
  const closeUps = c.parts.map((part) => closeUp(part.marks.find((mark) => mark.image === c.image) ?? part.marks[0]));
  const figure = [picture(c.image, marks), make("span", { className: "strip" }, closeUps)];
  return tile(c.address, figure, breakable(c.short), record(c), !c.parts.length && "no part beats chance");
}

const partRow = ({ says, marks }, i) => div("part",
  closeUp(marks[0]),
  div("", make("b", {}, `Part ${i + 1}`), make("p", {}, says)),
  div("context", marks.map((mark) => photo(mark.image, mark))));

const HELD_OUT = "Parts are chosen and ranked on training images alone. Any figure comes from training images that were held out while the choice was made again.";

function classView(c) {
  const label = data.classes.indexOf(c);
  const pairs = data.pairs.filter((pair) => pair.classes.includes(label));
  const missed = data.mistakes.filter((mistake) => mistake.truth === label);
  const taken = data.mistakes.filter((mistake) => mistake.said === label);
  const suspects = data.suspects.filter((suspect) => truthOf(suspect) === label);
  const mistakes = (title, some) => some.length && section(title, paged("grid", some, mistakeTile, 12));
  return {
    title: c.name,
    body: [
      quiet(c.images ? `Recognised in ${c.right.toLocaleString("en")} of its ${count(c.images, judged)}.` : "This class was not tested."),
      section("What tells it apart", c.parts.length ? [c.parts.map(partRow), quiet(HELD_OUT)] : make("p", {}, "No part beats chance.")),
      pairs.length && section("Compared with", paged("pairs", pairs, pairTile, 12)),
      mistakes("Taken for another class", missed),
      mistakes("Others taken for it", taken),
      suspects.length && section("Labels to check", paged("grid", suspects, suspectTile, 12)),
      section("Its images", sheet(c.own)),
      c.roc && section("Its ROC curve", chart(c.roc), quiet(`The area under it is ${areaText(c.area, c.right < c.images || taken.length)}.`)),
    ],
  };
}

function tally(pair) {
  const counts = [[pair.validated, "in cross-validation"], [pair.tested, "in testing"]].filter(([mistakes]) => mistakes);
  return counts.map(([mistakes, where]) => `${count(mistakes, "mistake")} ${where}`).join(", ") || "never confused";
}

function pairTile(pair) {
  const figures = [picture(data.classes[pair.classes[0]].image), framed(pair.maps[0], "What differs"), picture(data.classes[pair.classes[1]].image)];
  return tile(pair.address, make("span", { className: "strip" }, figures), [shortName(pair.classes[0]), " and ", shortName(pair.classes[1])],
    tally(pair), !pair.marked && "no difference beats chance");
}

// A few training photos of each of two classes, side by side, but not the one in question.
function bothClasses(labels, except, kinds = []) {
  return div("sides", labels.map((label, side) => {
    const c = data.classes[label], trained = c.own.filter((image) => image.split === "train").map((image) => image.index);
    const shown = [...new Set([c.image, ...trained])].filter((index) => index !== except).slice(0, 4);
    return div(kinds[side] ?? "", make("h4", {}, classLink(label)), div("four", shown.map((index) => photo(index))));
  }));
}

function verdict({ p_value: p, marked }) {
  if (p === null) return "Red is where they differ most. They have too few training images to tell whether that is chance.";
  const test = `p ≤ ${Math.ceil(1000 * p - 1e-9) / 1000}, by shuffling the images between the two classes`;
  return marked ? `They differ by more than chance, most of all where the map is red (${test}).`
    : `No place differs by more than chance (${test}).`;
}

function partsOf(label) {
  const { parts } = data.classes[label];
  const tiles = parts.map(({ says, marks: [mark] }) => photo(mark.image, mark, "", says));
  return parts.length ? div("strip", tiles) : quiet("No part beats chance.");
}

function pairView(pair) {
  const backdrop = pair.maps.length > 1 ? "On the average image of " : "On the first training image of ";
  const maps = pair.maps.map((map, side) => tile("", framed(map, "What differs"), "", [backdrop, shortName(pair.classes[side])]));
  const between = data.mistakes.filter((mistake) => [mistake.said, mistake.truth].every((label) => pair.classes.includes(label)));
  return {
    title: pair.classes.map(nameOf).join(" and "),
    body: [
      quiet(`Between these two classes: ${tally(pair)}.`),
      section("What differs", make("p", {}, verdict(pair)), div("sides maps", maps)),
      section("Each one's own parts", div("sides", pair.classes.map((label) => div("", make("h4", {}, shortName(label)), partsOf(label))))),
      section("Their training images", bothClasses(pair.classes)),
      between.length && section(data.tested ? "The test images that were mistaken" : "The images that were mistaken", paged("grid", between, mistakeTile, 12)),
    ],
  };
}

const mistakeTile = (mistake) =>
  tile(mistake.address, picture(mistake.image), shortName(mistake.truth), ["taken for ", shortName(mistake.said)]);

const suspectTile = (suspect) =>
  tile(suspect.address, picture(suspect.image), shortName(truthOf(suspect)), ["more like ", shortName(suspect.likelier)]);

const suspectView = (suspect) => ({
  title: `Labelled ${nameOf(truthOf(suspect))}, but more like ${nameOf(suspect.likelier)}`,
  body: [
    div("subject", photo(suspect.image), div("",
      make("p", {}, breakable(data.images[suspect.image].path)),
      make("p", {}, `The probability that this training image's label is wrong is ${percent(suspect.probability)}.`),
      quiet("It may only be a hard image. If the label is wrong, correct it and run again."))),
    section("The two classes", bothClasses([truthOf(suspect), suspect.likelier], suspect.image)),
  ],
});

// Rows of signed leads, as bars that go right for the wrong class and left for the right one.
function totals(mistake) {
  const { said, truth, others } = mistake.leads;
  const rows = [
    [["Fragments cut from ", shortName(mistake.said)], said],
    [["Fragments cut from ", shortName(mistake.truth)], truth],
    ...(data.classes.length > 2 ? [["Fragments cut from other classes", others]] : []),
    ["All fragments", said + truth + others],
  ];
  const longest = Math.max(...rows.map(([, lead]) => Math.abs(lead))) || 1;
  return make("table", { className: "totals" }, rows.map(([title, lead]) => make("tr", { className: lead < 0 ? "right" : "misled" },
    make("th", {}, title),
    make("td", {}, make("span", { className: "bar", style: `width:${share(Math.abs(lead), 2 * longest)}` })),
    make("td", {}, leadText(mistake, lead)))));
}

const leadText = (mistake, lead) => [`${Math.abs(lead).toFixed(Math.abs(lead) < 0.001 ? 4 : 3)} for `, shortName(lead < 0 ? mistake.truth : mistake.said)];

function evidenceTile(mistake, { source, match, found, mirrored, channel, lead }) {
  const kind = lead > 0 ? "misled" : "right";
  return div(`evidence ${kind}`,
    make("b", {}, leadText(mistake, lead)),
    photo(source.image, { ...source, kind }, "", ["Cut from ", shortName(data.images[source.image].label), ` (${channel})`]),
    photo(mistake.image, { ...match, kind: found ? kind : `${kind} missing` }, "", found ? `Found here${mirrored ? ", mirrored" : ""}` : "Missing here"));
}

const mapped = (a, b) => data.pairs.find((pair) => pair.classes.includes(a) && pair.classes.includes(b));

function mistakeView(mistake) {
  const truth = mistake.truth, pair = mapped(truth, mistake.said);
  const chance = (label, probability, kind) => make("p", { className: kind }, make("b", {}, shortName(label)), `: ${percent(probability)}`);
  return {
    title: `${nameOf(truth)}, taken for ${nameOf(mistake.said)}`,
    body: [
      div("subject", photo(mistake.image), div("",
        make("p", {}, breakable(data.images[mistake.image].path)),
        make("h3", {}, "Probabilities"),
        chance(mistake.said, mistake.probabilities[0], "misled"),
        chance(truth, mistake.probabilities[1], "right"),
        pair ? make("p", {}, make("a", { href: pair.address }, "What differs between these two classes"))
          : quiet("To map what differs between these two classes, name them in --pairs and run again with --overwrite. Training is kept."),
        !mistake.leads && quiet("This is a training image, mistaken while it was held out. That fold's model is not kept, so its fragments cannot be shown."))),
      section("The two classes", bothClasses([truth, mistake.said], mistake.image, ["right", "misled"])),
      mistake.leads && section("How the scores add up", totals(mistake),
        data.classes.length > 2 && quiet("A fragment cut from a third class counts too, if one of these two usually matches it better than the other does.")),
      mistake.evidence?.length && section("The two classes' own fragments that weighed most", grid(mistake.evidence.map((e) => evidenceTile(mistake, e)))),
    ],
  };
}

function wholePhoto(frame) {
  const figure = framed(frame.url, `${frame.path} (${frame.label})`, outline({ box: frame.box, kind: frame.found ? "" : "misled missing" }, frame.size));
  figure.style.setProperty("--aspect", frame.size.join(" / "));
  return figure;
}

const boxTile = (frame) =>
  tile(frame.address, wholePhoto(frame), breakable(abridge([...frame.path])), frame.found ? `score ${frame.score}` : `nothing found; score ${frame.score}`);

const boxView = (frame) => ({
  title: frame.path,
  body: [
    make("p", {}, "Class: ", breakable(frame.label), `. ${SPLITS[frame.split]}. `,
      frame.found ? "The subject was found" : "No subject was found. The best guess is", ` at ${frame.pixels.join(", ")} (left, top, right, bottom), with score ${frame.score}.`),
    make("div", { className: "large", style: `--aspect:${frame.size.join(" / ")}` }, wholePhoto(frame)),
  ],
});

const SPLITS = { train: "Training image", test: "Test image", duplicate: "Left out, as it repeats a training image" };

function imageView(image, box) {
  const numbers = box?.split(",").map(Number) ?? [];
  const marks = numbers.length === 5 && numbers.every(Number.isFinite) ? [{ image: image.index, box: numbers.slice(0, 4), turn: numbers[4] }] : [];
  const own = data.classes[image.label].own, at = own.indexOf(image);
  const step = (other, text) => other && make("a", { href: other.address }, text);
  return {
    title: image.path,
    body: [
      make("p", {}, "Class: ", make("a", { href: data.classes[image.label].address }, breakable(nameOf(image.label))), `. ${SPLITS[image.split]}`,
        image.mistake && [", ", make("a", { href: image.mistake.address }, "taken for ", shortName(image.mistake.said))],
        image.suspect && [", ", make("a", { href: image.suspect.address }, "more like ", shortName(image.suspect.likelier))], "."),
      div("large", picture(image.index, marks)),
      make("nav", { ariaLabel: "Other images of this class" }, step(own[at - 1], "Previous"), step(own[at + 1], "Next")),
    ],
  };
}
