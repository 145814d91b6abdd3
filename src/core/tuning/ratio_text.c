/*
 * ratio_text.c
 *		Converts ef ratios to and from one character each.
 *
 * The order is by level, then k, then recall.  Trailing ratios that are unset are omitted.  The
 * text is stored in an index option, so its meaning must not change.
 */
#include "core/tuning/ratio_text.h"

#include <math.h>

/* The first digit stands for an unset ratio, and digit i for 2^((i - UNIT_DIGIT) / STEPS). */
static const char digits[] = "_0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
constexpr int UNIT_DIGIT = 21;
constexpr double STEPS = 6;

constexpr int RATIOS_PER_LEVEL = K_GRID_SIZE * RECALL_GRID_SIZE;

#define GET_RATIO(histories, i) \
	((histories)[(i) / RATIOS_PER_LEVEL] \
		 .query_ef_ratios \
		 .values[(i) % RATIOS_PER_LEVEL / RECALL_GRID_SIZE][(i) % RECALL_GRID_SIZE])

/* The text is empty if no ratio is set. */
void
ratio_text_format(const CalibrationHistory *histories, char text[static MAX_RATIO_TEXT_LENGTH + 1])
{
	int length = 0;

	for (int i = 0; i < MAX_RATIO_TEXT_LENGTH; i++)
	{
		double ratio = GET_RATIO(histories, i);

		text[i] = digits[0];
		if (!(ratio > 0))
			continue;
		text[i] =
			digits[(int) fmin(fmax(rint(UNIT_DIGIT + STEPS * log2(ratio)), 1), sizeof(digits) - 2)];
		length = i + 1;
	}
	text[length] = '\0';
}

bool
ratio_text_is_valid(const char *text)
{
	size_t length = strspn(text, digits);

	return text[length] == '\0' && length <= MAX_RATIO_TEXT_LENGTH;
}

/* Sets the ratios that text has, and ignores an invalid text. */
void
ratio_text_parse(const char *text, CalibrationHistory *histories)
{
	if (!ratio_text_is_valid(text))
		return;
	for (int i = 0; text[i] != '\0'; i++)
	{
		int digit = (int) (strchr(digits, text[i]) - digits);

		GET_RATIO(histories, i) = digit == 0 ? 0 : (float) exp2((digit - UNIT_DIGIT) / STEPS);
	}
}
