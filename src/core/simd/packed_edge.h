/*
 * packed_edge.h
 *		The stored encoding of a graph edge's length and flags, which the kernels decode.
 *
 * core/graph/edge.h defines the quantities.  These constants are part of the disk format.
 */
#ifndef VSEARCH_CORE_SIMD_PACKED_EDGE_H
#define VSEARCH_CORE_SIMD_PACKED_EDGE_H

#include <float.h>
#include <stdint.h>
#include <string.h>

/* The 16 bits of packed_flags, from the highest: protected (1), tier (2), factor (5), angle (8). */
constexpr int EDGE_PROTECTED_FLAG = 0x8000;
constexpr int EDGE_TIER_MASK = 0x6000;
constexpr int EDGE_TIER_SHIFT = 13;
constexpr int EDGE_FACTOR_MASK = 0x1F00;
constexpr int EDGE_FACTOR_SHIFT = 8;
constexpr int EDGE_ANGLE_MASK = 0x00FF;

/* The angle field stores (v + 1) * EDGE_ANGLE_SCALE, for v in [-1, 1]. */
constexpr int EDGE_ANGLE_SCALE = 127;

/*
 * The factor field stores F * B / sqrt(dims), for the estimator's factor F and B sketch
 * bits, as a number of steps above the minimum.  The value is close to sqrt(pi / 2).
 */
constexpr float EDGE_FACTOR_MIN = 0.98F;
constexpr float EDGE_FACTOR_STEP = 0.02F;

static inline float
edge_unpack_factor(uint32_t packed_flags)
{
	return EDGE_FACTOR_MIN +
		   EDGE_FACTOR_STEP *
			   (float) ((int32_t) (packed_flags & EDGE_FACTOR_MASK) >> EDGE_FACTOR_SHIFT);
}

/*
 * Return v = cosine / (1 + sine) of the angle between the edge and its source vector.
 * v is nearly linear in the angle, and yields both without a square root or a table.
 */
static inline float
edge_unpack_angle(uint32_t packed_flags)
{
	return (float) ((int32_t) (packed_flags & EDGE_ANGLE_MASK) - EDGE_ANGLE_SCALE) *
		   (1.0F / EDGE_ANGLE_SCALE);
}

static inline float
edge_unpack_sine(uint32_t packed_flags)
{
	return 2 / (1 + edge_unpack_angle(packed_flags) * edge_unpack_angle(packed_flags)) - 1;
}

static inline float
edge_unpack_cosine(uint32_t packed_flags)
{
	return edge_unpack_angle(packed_flags) * (1 + edge_unpack_sine(packed_flags));
}

/* A length is stored as a bfloat16, which has the range of a float. */
static inline double
edge_unpack_length(uint32_t packed_length)
{
	uint32_t bits = packed_length << 16;
	float length;

	memcpy(&length, &bits, sizeof(length));
	return length;
}

/* Rounds length to bfloat16, saturating below infinity. */
static inline uint16_t
edge_pack_length(double length)
{
	float clamped = length < FLT_MAX / 2 ? (float) length : FLT_MAX / 2;
	uint32_t bits;

	memcpy(&bits, &clamped, sizeof(bits));
	return (uint16_t) ((bits + 0x8000) >> 16);
}

#endif
