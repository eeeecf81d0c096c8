// The report can be copied out of the results directory. Enable its links to other files only
// if an image from that directory loads.
const probe = document.querySelector("[data-probe-image]");
if (probe) {
  const image = new Image();
  image.onload = () => {
    for (const link of document.querySelectorAll("a[data-file]")) link.href = link.dataset.file;
    document.body.classList.add("in-results-directory");
  };
  image.src = probe.dataset.probeImage;
}
