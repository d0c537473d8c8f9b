#include "arch/vectors.h"

#include <cpuid.h>

enum {
	LEGACY_BYTES = 512,
	HEADER_BYTES = 64,
	MXCSR_OFFSET = 24,
	FEATURES_LEAF = 7,
	XSAVE_LEAF = 0xd,
	FIRST_EXTENDED_FEATURE = 2,
	FEATURE_KEYS = 1 << 9,
	FEATURE_TILE_DATA = 1 << 18,
};

int arch_load_state(const void *area, uint64_t features);

struct vector_format vector_format;
static uint64_t enabled_features;

static uint32_t size_for(uint64_t features)
{
	uint32_t size = LEGACY_BYTES + HEADER_BYTES, length, offset, ecx, edx;

	for (unsigned feature = FIRST_EXTENDED_FEATURE; features >> feature; feature++) {
		if (features >> feature & 1) {
			__cpuid_count(XSAVE_LEAF, feature, length, offset, ecx, edx);
			size = MAX(size, offset + length);
		}
	}
	return size;
}

static bool keys_are_on(void)
{
	unsigned eax, ebx, features = 0, edx;

	return __get_cpuid_count(FEATURES_LEAF, 0, &eax, &ebx, &features, &edx) &&
	       features & bit_OSPKE;
}

void vectors_init(void)
{
	enum { ARCH_GET_STATE_PERMISSION = 0x1022 };
	uint32_t low, high;
	uint64_t permitted = 0;

	if (enabled_features) /* inherited over fork */
		return;
	__asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
	enabled_features = (uint64_t)high << 32 | low;
	vector_format.features = enabled_features & ~FEATURE_TILE_DATA;
	vector_format.has_keys = enabled_features & FEATURE_KEYS && keys_are_on();
	vector_format.largest_size = vector_format.size = size_for(vector_format.features);
	if (enabled_features & FEATURE_TILE_DATA) {
		vector_format.largest_size = size_for(enabled_features);
		sys(SYS_arch_prctl, ARCH_GET_STATE_PERMISSION, &permitted);
		if (permitted & FEATURE_TILE_DATA)
			vectors_add_tiles();
	}
}

void vectors_add_tiles(void)
{
	vector_format.always_wide = true;
	vector_format.size = vector_format.largest_size;
	vector_format.features = enabled_features;
}

void vectors_widen(bool with_tiles)
{
	if (with_tiles)
		vectors_add_tiles();
}

void vectors_store(void *area)
{
	uint64_t features = vector_format.features;

	/* XSAVE leaves most of the header as it was, and XRSTOR wants that part zero. */
	memset((char *)area + LEGACY_BYTES, 0, HEADER_BYTES);
	__asm__ volatile("xsave64 (%0)"
			 :
			 : "r"(area), "a"((uint32_t)features), "d"((uint32_t)(features >> 32))
			 : "memory");
}

int vectors_restore(const void *area)
{
	return arch_load_state(area, vector_format.features);
}

void vectors_reset(void)
{
	static const _Alignas(64) uint32_t initial[(LEGACY_BYTES + HEADER_BYTES) / 4] = {
		[MXCSR_OFFSET / 4] = MXCSR_INITIAL,
	};

	arch_load_state(initial, vector_format.features & ~FEATURE_KEYS);
	keys_write(KEYS_INITIAL);
}
