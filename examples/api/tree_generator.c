/* A recursive walk becomes an iterator, and is abandoned half way. */
#include <weft/weft.h>

#include "must.h"

struct tree {
	const char *word;
	struct tree *left, *right;
};

static int walk(weft_gen *gen, struct tree *tree)
{
	return tree &&
	       (walk(gen, tree->left) || weft_gen_yield(gen, tree) || walk(gen, tree->right));
}

static void in_order(weft_gen *gen, void *tree)
{
	puts(walk(gen, tree) ? "(abandoned)" : "(finished)");
}

int main(void)
{
	struct tree ash = { "ash", NULL, NULL }, elm = { "elm", NULL, NULL };
	struct tree beech = { "beech", &ash, &elm }, yew = { "yew", NULL, NULL };
	struct tree oak = { "oak", &beech, &yew };
	weft_gen *trees;
	void *tree;

	MUST(weft_gen_new(&trees, in_order, &oak, 0));
	while (weft_gen_next(trees, &tree) == 0 && tree != &oak)
		puts(((struct tree *)tree)->word);
	weft_gen_free(trees);
	return 0;
}
