const slices = [...document.querySelectorAll(".slices .slice")];
const [viewer, slider, brightness] = ["viewer", "slider", "brightness"].map((id) => document.getElementById(id));

function show(place) {
  slider.value = place; // which keeps it in range
  const shown = slices[slider.value];
  slices.forEach((slice) => slice.classList.remove("shown"));
  viewer.replaceChildren(shown.cloneNode(true));
  shown.classList.add("shown");
}
const step = (by) => show(slider.valueAsNumber + by);
const click = (id) => document.getElementById(id)?.click();

slices.forEach((slice, place) => (slice.onclick = () => show(place)));
slider.oninput = () => step(0);
brightness.oninput = () => document.body.style.setProperty("--brightness", brightness.value);
step(0);

// The index knows the order of the scans, so it is asked for this one's neighbour.
for (const link of document.querySelectorAll("nav a")) {
  const view = new URLSearchParams(location.hash.slice(1));
  if (link.id) view.set(link.id, link.parentNode.dataset.name);
  link.hash = view;
}

const keys = {
  ArrowLeft: () => step(-1),
  ArrowRight: () => step(1),
  o: () => click("outlines"),
  s: () => click("show-Scar"),
  m: () => click("show-MVO"),
  n: () => click("after"),
  p: () => click("before"),
};
addEventListener("keydown", (event) => {
  if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  keys[event.key]();
});
