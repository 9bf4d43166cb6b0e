// Views have no ids. Each script wakes the views that are not yet awake, so a page can hold many.
(document.currentScript?.getRootNode() ?? document)
  .querySelectorAll(".gemfix-view")
  .forEach((view) => {
    if (view.gemfixAwake) return;
    view.gemfixAwake = true;
    const slider = view.querySelector("input");
    const tip = view.querySelector(".gf-tip");
    const rows = [...view.querySelectorAll(".gf-row")];
    const marks = [...view.querySelectorAll("[data-rank]")];
    const members = rows.map((row) => row.dataset.members.split(" "));
    const shownCount = () => rows.length - slider.valueAsNumber;

    // The given items, and the features that they join.
    function withMembers(ranks) {
      const features = new Set(ranks.flatMap((rank) => members[rank]));
      const joined = [...rows.keys()].filter((rank) => features.has(rows[rank].dataset.members));
      return new Set([...ranks, ...joined]);
    }

    function flag(name, applies) {
      for (const mark of marks) mark.classList.toggle(name, applies(Number(mark.dataset.rank)));
    }

    function filter() {
      const shown = withMembers([...Array(shownCount()).keys()]);
      flag("gf-cut", (rank) => !shown.has(rank));
      const weakest = rows[shownCount() - 1]?.querySelector(".gf-number").textContent;
      view.querySelector("output").textContent = weakest
        ? `strength ≥ ${weakest.replace(/^[+−]/, "")} · ${shown.size} of ${rows.length} shown`
        : "";
    }

    function point(mark, x, y) {
      const chosen = mark ? Number(mark.dataset.rank) : -1;
      const holding = (rank) => members[rank].includes(mark.dataset.members);
      const terms = mark ? [...Array(shownCount()).keys()].filter(holding) : [];
      const related = mark && withMembers([chosen, ...terms]);
      flag("gf-chosen", (rank) => rank === chosen);
      flag("gf-dim", (rank) => Boolean(mark) && !related.has(rank));
      tip.hidden = !mark;
      if (!mark) return;
      tip.querySelector("b").textContent = rows[chosen].querySelector(".gf-name").textContent;
      tip.querySelector("span").textContent = rows[chosen].dataset.detail;
      const frame = view.getBoundingClientRect();
      const left = Math.min(x - frame.left + 14, frame.width - tip.offsetWidth - 4);
      const fitsBelow = y + 18 + tip.offsetHeight < frame.bottom;
      tip.style.left = `${Math.max(0, left)}px`;
      tip.style.top = `${y - frame.top + (fitsBelow ? 18 : -10 - tip.offsetHeight)}px`;
    }

    slider.addEventListener("input", filter);
    for (const type of ["pointermove", "pointerdown"]) {
      view.addEventListener(type, (event) =>
        point(event.target.closest("[data-rank]"), event.clientX, event.clientY),
      );
    }
    view.addEventListener("focusin", (event) => {
      const box = event.target.getBoundingClientRect();
      point(event.target.closest("[data-rank]"), box.left, box.bottom - 14);
    });
    for (const type of ["mouseleave", "focusout"]) view.addEventListener(type, () => point(null));
    filter();
  });
