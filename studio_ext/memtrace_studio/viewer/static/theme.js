// Runs before the first paint, so that a chosen theme does not flash. Studio has only a light one to dock beside.
document.documentElement.dataset.theme = localStorage.getItem("memtrace-theme") ?? (window.parent === window ? "" : "light");
