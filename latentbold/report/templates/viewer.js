// A three-plane slice viewer. Volumes arrive as gzipped signed bytes, in C order.
const PIXELS_PER_MM = 1.5;
const PLANES = [[1, 2], [0, 2], [0, 1]];

async function unpack(volume) {
  if (volume && !volume.values) {
    const bytes = Uint8Array.from(atob(volume.data), (c) => c.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    volume.values = new Int8Array(await new Response(stream).arrayBuffer());
  }
}

function sample(volume, mm) {
  let index = 0;
  for (let axis = 0; axis < 3; axis++) {
    const m = volume.toVoxel[axis];
    const i = Math.round(m[0] * mm[0] + m[1] * mm[1] + m[2] * mm[2] + m[3]);
    if (i < 0 || i >= volume.shape[axis]) return 0;
    index = index * volume.shape[axis] + i;
  }
  return volume.values[index];
}

function colour(level, grey) {
  if (level > 0) return [255, 60 + 1.5 * level, 0, 255];
  if (level < 0) return [0, 90 - 1.3 * level, 255, 255];
  return [grey, grey, grey, 255];
}

function paint(canvas, [across, up], map, background, point) {
  const bounds = (background || map).bounds;
  const span = (axis) => Math.ceil((bounds[axis][1] - bounds[axis][0]) * PIXELS_PER_MM);
  [canvas.width, canvas.height] = [span(across), span(up)];
  const context = canvas.getContext("2d");
  const image = context.createImageData(canvas.width, canvas.height);
  const mm = [...point];
  for (let y = 0; y < canvas.height; y++) {
    for (let x = 0; x < canvas.width; x++) {
      mm[across] = bounds[across][0] + x / PIXELS_PER_MM;
      mm[up] = bounds[up][1] - y / PIXELS_PER_MM;
      const grey = background ? 1.8 * sample(background, mm) : 20;
      image.data.set(colour(sample(map, mm), grey), 4 * (y * canvas.width + x));
    }
  }
  context.putImageData(image, 0, 0);
  context.fillStyle = "#5eead4aa";
  context.fillRect((point[across] - bounds[across][0]) * PIXELS_PER_MM, 0, 1, canvas.height);
  context.fillRect(0, (bounds[up][1] - point[up]) * PIXELS_PER_MM, canvas.width, 1);
  context.fillStyle = "white";
  context.fillText(across === 0 ? "L" : "P", 4, 14);
}

for (const root of document.querySelectorAll(".viewer")) {
  const { maps, background } = JSON.parse(root.querySelector("script").textContent);
  const select = root.querySelector("select");
  const canvases = root.querySelectorAll("canvas");
  let map, point;

  const show = () => {
    canvases.forEach((canvas, i) => paint(canvas, PLANES[i], map, background, point));
    const level = sample(map, point);
    const value = level ? `about ${((level * map.top) / 127).toFixed(1)}` : "below threshold";
    root.querySelector("output").textContent = `(${point.map(Math.round).join(", ")}) mm: ${value}`;
  };
  const choose = async () => {
    const chosen = maps[select.selectedIndex];
    await Promise.all([unpack(chosen), unpack(background)]);
    [map, point] = [chosen, [...chosen.peak]];
    show();
  };
  canvases.forEach((canvas, i) => {
    canvas.onpointerdown = canvas.onpointermove = (event) => {
      if (!event.buttons || !map) return;
      const [across, up] = PLANES[i];
      const bounds = (background || map).bounds;
      const mmPerPixel = canvas.width / canvas.clientWidth / PIXELS_PER_MM;
      point[across] = bounds[across][0] + event.offsetX * mmPerPixel;
      point[up] = bounds[up][1] - event.offsetY * mmPerPixel;
      show();
    };
  });
  select.onchange = choose;
  choose();
}
