// Converts Unreal's view matrices to the shaders' constants.
#pragma once

#include "AvatarMath.h"

namespace AvatarCore
{
// The transforms of an avatar and a camera in one frame.
struct FrameTransforms
{
	Matrix ComponentToWorld, WorldToView, ViewToClip;
	double Jitter[2]; // the temporal anti-aliasing offset that ViewToClip includes, in NDC
};

struct ViewRows
{
	Row PoseToClip[4], PreviousPoseToClip[4], PoseToDepth;
	Row WorldToPose[3]; // for directions: a rotation or a reflection, without the scale
};

// The products are formed in doubles, so an avatar far from the world's origin keeps its precision.
inline ViewRows MakeViewRows(const FrameTransforms& Current, const FrameTransforms& Previous)
{
	const Matrix PoseToView = Current.ComponentToWorld * Current.WorldToView;
	const Matrix PoseToClip = PoseToView * Current.ViewToClip;
	Matrix PreviousPoseToClip = Previous.ComponentToWorld * Previous.WorldToView * Previous.ViewToClip;
	// With the same jitter in both frames, it cancels in the velocity.
	for (double (&Components)[4] : PreviousPoseToClip.M)
		for (int Axis = 0; Axis < 2; ++Axis)
			Components[Axis] += (Current.Jitter[Axis] - Previous.Jitter[Axis]) * Components[3];

	ViewRows Rows;
	for (int Axis = 0; Axis < 4; ++Axis)
	{
		Rows.PoseToClip[Axis] = GetShaderRow(PoseToClip, Axis);
		Rows.PreviousPoseToClip[Axis] = GetShaderRow(PreviousPoseToClip, Axis);
	}
	Rows.PoseToDepth = GetShaderRow(PoseToView, 2);
	for (int Axis = 0; Axis < 3; ++Axis)
	{
		const double* InWorld = Current.ComponentToWorld.M[Axis];
		const double Length = std::max(std::hypot(InWorld[0], InWorld[1], InWorld[2]), 1e-30);
		Rows.WorldToPose[Axis] =
			{float(InWorld[0] / Length), float(InWorld[1] / Length), float(InWorld[2] / Length), 0};
	}
	return Rows;
}
}
