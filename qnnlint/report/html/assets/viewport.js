// Pan and zoom, by pointer, fingers, wheel and keys.

const ZOOM_STEP = 1.25;
const ZOOM_LIMITS = [0.02, 3];
const LEAST_READABLE_ZOOM = 0.75;
const KEY_STEP = 80;
const LEAST_DRAG = 4;
const MARGIN = 12;

class Viewport {
  x = 0;
  y = 0;
  scale = 1;
  #pointers = new Map(); // the latest event of each pointer that is down

  constructor(canvas, scene) {
    Object.assign(this, { canvas, scene });
    canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    canvas.addEventListener("pointerdown", (event) => event.button === 0 && this.#pointers.set(event.pointerId, event));
    canvas.addEventListener("pointermove", (event) => this.#move(event));
    const release = (event) => this.#pointers.delete(event.pointerId);
    for (const end of ["pointerup", "pointercancel"]) addEventListener(end, release);
    canvas.addEventListener("keydown", (event) => this.#key(event));
  }

  get room() {
    return { width: this.canvas.clientWidth, height: this.canvas.clientHeight };
  }

  pan(dx, dy) {
    this.x += dx;
    this.y += dy;
    this.scene.setAttribute("transform", `translate(${this.x} ${this.y}) scale(${this.scale})`);
  }

  zoom(factor, x = this.room.width / 2, y = this.room.height / 2) {
    const before = this.scale;
    this.scale = Math.min(ZOOM_LIMITS[1], Math.max(ZOOM_LIMITS[0], before * factor));
    const growth = this.scale / before - 1;
    this.pan((this.x - x) * growth, (this.y - y) * growth);
  }

  fit(frame) {
    this.scale = Math.min(1, this.room.width / frame.width, this.room.height / frame.height);
    this.#centre(frame);
  }

  /** Brings a frame to the middle at a readable size; one that is too tall is shown from its top. */
  show(frame) {
    const [across, down] = [this.room.width / frame.width, this.room.height / frame.height];
    const fitting = down < LEAST_READABLE_ZOOM ? across : Math.min(across, down);
    this.scale = Math.max(LEAST_READABLE_ZOOM, Math.min(1, fitting));
    this.#centre({ ...frame, height: Math.min(frame.height, (this.room.height - 2 * MARGIN) / this.scale) });
  }

  /** Moves no further than it must to show a frame, or the middle of the top of one that is too large. */
  keepInSight({ x, y, width, height }) {
    const shift = (start, length, room) =>
      Math.max(MARGIN - start, Math.min(0, room - MARGIN - start - length));
    const [wide, tall] = [width * this.scale, height * this.scale];
    const fits = wide <= this.room.width - 2 * MARGIN;
    this.pan(
      shift(this.x + x * this.scale + (fits ? 0 : wide / 2), fits ? wide : 0, this.room.width),
      shift(this.y + y * this.scale, Math.min(tall, GROUP_SIZE.height * this.scale), this.room.height),
    );
  }

  /** After a new layout, puts a box back where the eye left it. */
  follow(before, after) {
    const shift = before.x + before.width / 2 - after.x - after.width / 2;
    this.pan(shift * this.scale, (before.y - after.y) * this.scale);
  }

  #centre({ x, y, width, height }) {
    this.x = this.room.width / 2 - (x + width / 2) * this.scale;
    this.y = this.room.height / 2 - (y + height / 2) * this.scale;
    this.pan(0, 0);
  }

  #wheel(event) {
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 20;
    if (!event.ctrlKey && !event.metaKey) return this.pan(-event.deltaX * unit, -event.deltaY * unit);
    const corner = this.canvas.getBoundingClientRect();
    const notches = Math.max(-1, Math.min(1, (event.deltaY * unit) / 25));
    this.zoom(ZOOM_STEP ** -notches, event.clientX - corner.left, event.clientY - corner.top);
  }

  /** One pointer drags the picture, and two pinch it. */
  #move(event) {
    const last = this.#pointers.get(event.pointerId);
    const distance = (one, other) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY);
    if (!last || !event.buttons || (last.type === "pointerdown" && distance(last, event) < LEAST_DRAG)) return;
    this.canvas.setPointerCapture(event.pointerId); // which also keeps the release from being a click on a box
    const other = [...this.#pointers.values()].find(({ pointerId }) => pointerId !== event.pointerId);
    const corner = this.canvas.getBoundingClientRect();
    const growth = other && distance(event, other) / (distance(last, other) || 1);
    if (other) this.zoom(growth, other.clientX - corner.left, other.clientY - corner.top);
    else this.pan(event.clientX - last.clientX, event.clientY - last.clientY);
    this.#pointers.set(event.pointerId, event);
  }

  #key(event) {
    const direction = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] }[event.key];
    if (!direction) return;
    event.preventDefault();
    this.pan(direction[0] * KEY_STEP, direction[1] * KEY_STEP);
  }
}
