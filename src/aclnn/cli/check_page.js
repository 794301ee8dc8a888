"use strict";
const [words, chip, outcome] = ["words", "chip", "outcome"].map((id) => document.getElementById(id));
const items = [...document.querySelectorAll("[data-says]")].map((node) => ({
  node,
  says: node.dataset.says.split(" ").map((pair) => pair.split(":")),
  text: `${node.textContent} ${node.dataset.words ?? ""}`.toLowerCase(),
}));

function filter() {
  const wanted = words.value.toLowerCase().split(/\s+/);
  const outcomes = outcome.value.split(" ");
  const fits = ([number, said]) => (!chip.value || number === chip.value) && (!outcome.value || outcomes.includes(said));
  for (const { node, says, text } of items) {
    node.hidden = !(says.some(fits) && wanted.every((word) => text.includes(word)));
  }
  for (const cell of document.querySelectorAll("[data-chip]")) {
    cell.hidden = chip.value !== "" && cell.dataset.chip !== chip.value;
  }
}

document.querySelector("search").hidden = false;
document.addEventListener("input", filter);
window.addEventListener("pageshow", filter); // a reload may restore the fields
