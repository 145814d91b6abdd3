/*
 * ratio_text.h
 *		The text form of the ef ratios that a calibration with given queries has measured.
 */
#ifndef VSEARCH_CORE_TUNING_RATIO_TEXT_H
#define VSEARCH_CORE_TUNING_RATIO_TEXT_H

#include "core/tuning/calibration.h"

/* In characters, without the terminator. */
constexpr int MAX_RATIO_TEXT_LENGTH = RHO_LEVEL_COUNT * K_GRID_SIZE * RECALL_GRID_SIZE;

/* histories has RHO_LEVEL_COUNT elements. */
extern void ratio_text_format(const CalibrationHistory *histories,
							  char text[static MAX_RATIO_TEXT_LENGTH + 1]);
extern bool ratio_text_is_valid(const char *text);
extern void ratio_text_parse(const char *text, CalibrationHistory *histories);

#endif
