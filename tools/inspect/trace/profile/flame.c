/* flame.c - a profile as a flame graph in SVG, with its root on top. It needs no other file. Each
 * box is an inner <svg>, which clips its own text. */
#include "trace/profile/profile.h"

enum { ROW_PIXELS = 17, HEADING_PIXELS = 48, NARROWEST_PART = 20000 };

/* It has no '<' or '&', so it reads the same in XML and in HTML. */
static const char script[] =
	"const boxes = [...document.querySelectorAll('.box')].map(node => ({node,\n"
	"  x: parseFloat(node.getAttribute('x')), width: parseFloat(node.getAttribute('width')),\n"
	"  y: +node.getAttribute('y'), name: node.querySelector('text').textContent}));\n"
	"function zoom(to) {\n"
	"  for (const box of boxes) {\n"
	"    const left = Math.max(box.x, to.x), right = Math.min(box.x + box.width, to.x + to.width);\n"
	"    box.node.setAttribute('x', 100 * (left - to.x) / to.width + '%');\n"
	"    box.node.setAttribute('width', 100 * Math.max(right - left, 0) / to.width + '%');\n"
	"  }\n"
	"}\n"
	"function search(text) {\n"
	"  let share = 0, end = 0;\n"
	"  for (const box of boxes) {\n"
	"    const found = text ? box.name.toLowerCase().includes(text.toLowerCase()) : false;\n"
	"    box.node.classList.toggle('found', found);\n"
	"    if (!found || end > box.x + box.width / 2) continue;\n"
	"    share += box.width;\n"
	"    end = box.x + box.width;\n"
	"  }\n"
	"  document.getElementById('search').textContent =\n"
	"    text ? `${text}: ${share.toFixed(1)}%` : 'Search';\n"
	"}\n"
	"for (const box of boxes) box.node.onclick = () => zoom(box);\n"
	"document.getElementById('search').onclick = () => search(prompt('Names that contain'));\n";

static const char style[] = "text { font: 12px sans-serif; fill: #111 }\n"
			    ".box, #search { cursor: pointer }\n"
			    ".box rect { stroke: #fff; stroke-width: 0.5 }\n"
			    ".found rect { fill: #e879f9 }\n";

struct box {
	struct step step;
	double ns;
	GTree *callees; /* by name */
};

struct drawing {
	FILE *file;
	double whole_ns, left_ns;
	unsigned depth;
};

static void free_box(void *data)
{
	struct box *box = data;

	g_tree_destroy(box->callees);
	g_free(box->step.text);
	g_free(box);
}

static int compare_steps(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
	const struct step *one = a, *other = b;

	return strcmp(one->text, other->text) ?: (int)one->kind - (int)other->kind;
}

static struct box *box_new(const char *text, enum step_kind kind)
{
	struct box *box = g_new0(struct box, 1);

	box->step = (struct step){ g_strdup(text), kind };
	box->callees = g_tree_new_full(compare_steps, NULL, NULL, free_box);
	return box;
}

static void add_path(struct box *box, const GArray *path, double ns)
{
	box->ns += ns;
	for (unsigned i = 0; i < path->len; i++) {
		const struct step *step = &g_array_index(path, struct step, i);
		struct box *callee = g_tree_lookup(box->callees, step);

		if (!callee) {
			callee = box_new(step->text, step->kind);
			g_tree_insert(box->callees, &callee->step, callee);
		}
		box = callee;
		box->ns += ns;
	}
}

static void write_colour(FILE *file, const struct step *step)
{
	static const unsigned hues[] = {
		[STEP_PROGRAM] = 38, [STEP_RUNTIME] = 200, [STEP_JIT] = 105, [STEP_KERNEL] = 2
	};
	unsigned shade = g_str_hash(step->text) % 14;

	fprintf(file, "hsl(%u,%u%%,%u%%)", hues[step->kind] + shade,
		step->kind == STEP_LABEL ? 0 : 75, 68 + shade);
}

static gboolean draw(void *step G_GNUC_UNUSED, void *data, void *place)
{
	const struct box *box = data;
	struct drawing *at = place, inside = *at;
	double percent = 100 * box->ns / at->whole_ns;

	at->left_ns += box->ns;
	if (box->ns < at->whole_ns / NARROWEST_PART)
		return false;
	g_autofree char *name = g_markup_escape_text(box->step.text, -1);

	fprintf(at->file,
		"<svg class='box' x='%.6f%%' y='%u' width='%.6f%%' height='%d'>"
		"<title>%s: %s, %.2f%%</title><rect width='100%%' height='100%%' fill='",
		100 * inside.left_ns / at->whole_ns, HEADING_PIXELS + at->depth * ROW_PIXELS,
		percent, ROW_PIXELS, name, duration_text(box->ns).text, percent);
	write_colour(at->file, &box->step);
	fprintf(at->file, "'/><text x='3' y='13'>%s</text></svg>\n", name);
	inside.depth++;
	g_tree_foreach(box->callees, draw, &inside);
	return false;
}

void flame_write(const struct session *session, const GPtrArray *sites, FILE *file)
{
	const struct view *view = session->options->view;
	struct box *root = box_new("all", STEP_LABEL);
	unsigned rows = 1;

	for (unsigned i = 0; i < sites->len; i++) {
		const struct site *site = sites->pdata[i];
		g_autoptr(GArray) path = site_path(view, site);

		add_path(root, path, site->ns);
		rows = MAX(rows, path->len + 1);
	}
	if (session->options->format == FORMAT_HTML)
		fprintf(file,
			"<!doctype html>\n<meta charset='utf-8'>\n<title>weft trace %s</title>\n",
			view->name);
	fprintf(file,
		"<svg xmlns='http://www.w3.org/2000/svg' width='100%%' height='%u'>\n"
		"<style>\n%s</style>\n<rect width='100%%' height='100%%' fill='#fff'/>\n"
		"<text x='4' y='18' style='font-weight: bold'>weft trace %s: %s in %s</text>\n"
		"<text x='4' y='37'>Yellow is the program, green compiled at run time, red the kernel, "
		"blue weft. Click a box to zoom, and the top one to go back.</text>\n"
		"<text id='search' x='99%%' y='18' text-anchor='end'>Search</text>\n",
		HEADING_PIXELS + rows * ROW_PIXELS, style, view->name, duration_text(root->ns).text,
		duration_text((double)(session->stopped_at - session->began)).text);
	draw(NULL, root, &(struct drawing){ .file = file, .whole_ns = root->ns ?: 1 });
	fprintf(file, "<script>\n%s</script>\n</svg>\n", script);
	free_box(root);
}
