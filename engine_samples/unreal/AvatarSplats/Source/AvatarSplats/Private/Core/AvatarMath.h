// Points, boxes and matrices in Unreal's conventions. Nothing in this directory includes the engine.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

namespace AvatarCore
{
using Point = std::array<double, 3>;
using Row = std::array<float, 4>;

// Laid out as FMatrix: it acts on row vectors, so A * B applies A first and the translation is M[3].
struct Matrix
{
	double M[4][4];
};

inline Matrix operator*(const Matrix& A, const Matrix& B)
{
	Matrix Product = {};
	for (int I = 0; I < 4; ++I)
		for (int J = 0; J < 4; ++J)
			for (int K = 0; K < 4; ++K)
				Product.M[I][J] += A.M[I][K] * B.M[K][J];
	return Product;
}

// A row of the transposed matrix, because the shaders act on column vectors.
inline Row GetShaderRow(const Matrix& A, int Axis)
{
	return {float(A.M[0][Axis]), float(A.M[1][Axis]), float(A.M[2][Axis]), float(A.M[3][Axis])};
}

// The point that an affine map takes to the origin, by Cramer's rule. It is not finite if the map is singular.
inline Point SolveForOrigin(const Matrix& A)
{
	const auto Determinant = [&A](int I, int J, int K)
	{
		const double *U = A.M[I], *V = A.M[J], *W = A.M[K];
		return U[0] * (V[1] * W[2] - V[2] * W[1]) + U[1] * (V[2] * W[0] - V[0] * W[2]) +
			U[2] * (V[0] * W[1] - V[1] * W[0]);
	};
	const double Scale = -1 / Determinant(0, 1, 2);
	return {Scale * Determinant(3, 1, 2), Scale * Determinant(0, 3, 2), Scale * Determinant(0, 1, 3)};
}

struct Box
{
	Point Min = {1e30, 1e30, 1e30};
	Point Max = {-1e30, -1e30, -1e30};

	bool IsEmpty() const { return Min[0] > Max[0]; }

	void Include(const Point& Centre, const Point& Extent)
	{
		for (size_t Axis = 0; Axis < 3; ++Axis)
		{
			Min[Axis] = std::min(Min[Axis], Centre[Axis] - Extent[Axis]);
			Max[Axis] = std::max(Max[Axis], Centre[Axis] + Extent[Axis]);
		}
	}

	void IncludeTransformed(const Box& Other, const Matrix& OtherToThis)
	{
		if (Other.IsEmpty())
			return;
		Point Centre = {OtherToThis.M[3][0], OtherToThis.M[3][1], OtherToThis.M[3][2]}, Extent = {};
		for (size_t From = 0; From < 3; ++From)
			for (size_t To = 0; To < 3; ++To)
			{
				Centre[To] += 0.5 * (Other.Max[From] + Other.Min[From]) * OtherToThis.M[From][To];
				Extent[To] += 0.5 * (Other.Max[From] - Other.Min[From]) * std::abs(OtherToThis.M[From][To]);
			}
		Include(Centre, Extent);
	}
};
}
