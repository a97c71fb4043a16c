// Each view has an address, such as #class=ann, so links, Back and Forward work as on any site.
const views = new Map();
const dialog = $("dialog"), pageTitle = document.title;

function register(item, view, ...fields) {
  const address = new URLSearchParams(fields);
  for (let n = 2; views.has(`${address}`); n++) address.set("n", n); // one photo may hold several subjects
  views.set(`${address}`, (box) => view(item, box));
  item.address = `#${address}`;
}
for (const c of data.classes) register(c, classView, ["class", c.name]);
for (const pair of data.pairs) register(pair, pairView, ["pair", nameOf(pair.classes[0])], ["and", nameOf(pair.classes[1])]);
for (const mistake of data.mistakes) register(mistake, mistakeView, ["mistake", data.images[mistake.image].path]);
for (const suspect of data.suspects) register(suspect, suspectView, ["suspect", data.images[suspect.image].path]);
for (const frame of data.boxes) register(frame, boxView, ["photo", frame.path]);
for (const image of images) register(image, imageView, ["image", image.path]);

function currentView() {
  const address = new URLSearchParams(location.hash.slice(1)), box = address.get("box");
  address.delete("box");
  return views.get(`${address}`)?.(box);
}

const linkTo = (address, within) => [...within.querySelectorAll("a")].find((link) => link.hash === address);

// `depth` counts the steps back to the page itself. It is 0 if the visit began at a view.
let depth = 0, shownAddress = "", opener = null, started = false;

function route() {
  const view = currentView(), cameFrom = shownAddress, returned = history.state !== null;
  shownAddress = location.hash;
  document.title = view ? `${view.title} · ${pageTitle}` : pageTitle;
  if (!view) {
    if (!dialog.open && !opener) return;
    dialog.close();
    opener.focus();
    opener = null;
    return;
  }
  depth = history.state?.depth ?? (opener ? depth && depth + 1 : Number(started));
  history.replaceState({ depth }, "");
  opener ??= document.activeElement.closest("main a") ?? linkTo(location.hash, $("main")) ?? $("h1");
  $("dialog h2").replaceChildren(breakable(view.title));
  $("#view").replaceChildren(div("", view.body));
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
  ((returned && linkTo(cameFrom, dialog)) || $("dialog h2")).focus();
}

function leave() {
  if (dialog.open || !opener) return; // the address has changed already
  if (depth) return history.go(-depth);
  history.pushState(null, "", "#");
  route();
}

function followAddresses() {
  addEventListener("hashchange", route);
  dialog.onclose = leave;
  $("dialog .close").onclick = () => dialog.close();
  dialog.addEventListener("click", (event) => event.target === dialog && dialog.close()); // the backdrop
  route();
  started = true;
}
